import { beforeAll, expect, test } from "vitest";
import { berth, startBerth } from "../support/cli.ts";
import { AZURE, sharedStack, type SharedStack } from "../support/stack.ts";

let stack: SharedStack;
beforeAll(async () => {
  stack = await sharedStack();
  await stack.reset();
});

const verify = (...args: string[]) => ["verify", "--dir", stack.dir, ...args];
const everything = () => {
  const { groups, resources } = stack.arm.snapshot();
  return { groups, resources };
};

test("every assumption holds on the local stack, which is left as it was", async () => {
  const before = everything();
  const { code, stdout, stderr } = await berth(verify("--yes", "-o", "json"));
  const report = JSON.parse(stdout);
  expect(report.assumptions.filter(({ verdict }: any) => verdict !== "holds")).toEqual([]);
  expect([code, report.group.state]).toEqual([0, "removed"]);
  expect(report.operations).toContainEqual(
    expect.objectContaining({ method: "PUT", resource: "loadBalancers/services", seconds: expect.any(Number) }),
  );
  expect(stdout).not.toContain(AZURE.subscriptionId);
  expect(stderr).toMatch(/\[(\d+)\/\1\] [\w-]+: holds/);
  expect(everything()).toEqual(before);
});

test("it lists what it would make, and makes nothing unless confirmed", async () => {
  const writes = stack.armWrites().length;
  const { code, stderr } = await berth(verify());
  expect(stderr).toMatch(/resource group berth-verify-\w+.*Standard load balancers.*run this again with --yes/s);
  expect([code, stack.armWrites().length]).toEqual([1, writes]);
});

test.each(["SIGINT", "SIGTERM"] as const)("%s in the middle of an operation removes the group", async (signal) => {
  const before = everything();
  const { latencyMs } = stack.arm;
  // The first operation lasts an hour, so the run cannot end by itself.
  stack.arm.latencyMs = 3_600_000;
  const running = startBerth(verify("--yes"));
  const stopListening = stack.arm.onWrite(() => {
    stopListening();
    stack.arm.latencyMs = latencyMs;
    running.stop(signal);
  });
  const { code, stdout } = await running.result;
  expect(stdout).toMatch(/untried +services-deleted.*Interrupted.*was removed\.\n$/s);
  expect(code).toBe(1);
  expect(everything()).toEqual(before);
});

test("with only a subscription and a location, it names what fails, and how to remove a group that stays", async () => {
  const { arm } = stack;
  const faults = [
    arm.inject({ when: ({ method, name }) => method === "DELETE" && name.endsWith("/spare"), refuse: { status: 400 } }),
    arm.inject({
      when: ({ method, type }) => method === "DELETE" && type === "resourceGroups",
      refuse: { status: 409, code: "ScopeLocked" },
    }),
  ];
  const subscription = "11111111-2222-3333-4444-555555555555";
  const where = ["--subscription", subscription, "--location", "West Europe", "--cloud", stack.sandbox().arm];
  const { code, stdout, stderr } = await berth(
    ["verify", ...where, "--tags", "owner=me", "--only", "admin-state,pool-delete", "--yes"],
    {
      env: { BERTH_ARM_TOKEN: "operator" },
    },
  );
  for (const fault of faults) fault.remove();

  const group = arm.snapshot().groups.find(({ id }) => id.includes(subscription))!;
  expect(group).toMatchObject({ location: "westeurope", tags: { owner: "me", "berth-verify": expect.any(String) } });
  expect(stdout).toContain("Does not hold: pool-delete\n");
  expect(stderr).toContain(`az group delete --subscription ${subscription} --name ${group.name}\n`);
  expect(code).toBe(1);
});

test("an assumption that is misspelt is refused before anything is made", async () => {
  const { code, stderr } = await berth(verify("--only", "admin-sate", "--yes"));
  expect([code, stderr]).toEqual([1, 'error: There is no assumption "admin-sate". The nearest is admin-state.\n']);
});

test.each([
  [[], "Say where to verify"],
  [["--location", "eastus"], "Say where to verify"],
  [["--subscription", "Production"], "which is a GUID"],
  [["--cloud", "AzureMoonCloud"], "must be one of AzurePublicCloud"],
  [["--tags", "owner"], "key=value pairs"],
])("verify %j says what is wrong", async (args, message) => {
  expect(await berth(["verify", ...args])).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
});
