import { hash } from "node:crypto";
import { expect, test } from "vitest";
import { encodeFields, MAX_ENTITY_BYTES, sizeOf } from "../../shared/adapters/entity.ts";
import { readService } from "../../shared/service/read-service.ts";
import { insertRecord } from "../../shared/state/codec/service-row.ts";
import { port, service } from "../support/services.ts";
import { TestWorld } from "../support/world.ts";

/** Text that does not compress. */
const noise = (seed: string, length: number, encoding: "hex" | "base64url" = "base64url") =>
  Array.from({ length: Math.ceil(length / 43) }, (_, i) => hash("sha256", `${seed} ${i}`, encoding))
    .join("")
    .slice(0, length);
const ports = (length: number) => Array.from({ length }, (_, i) => port(i + 1, "TCP", { appProtocol: "http" }));
const paths = (seed: string, count: number) =>
  Object.fromEntries(
    ports(count).map((one) => [`port_${one.port}_health-probe_request-path`, `/${noise(seed + one.port, 1023)}`]),
  );
const ranges = (seed: string, length: number) =>
  Array.from({ length }, (_, i) => `${noise(seed + i, 32, "hex").replace(/.{4}(?!$)/g, "$&:")}/128`);
const tags = Array.from({ length: 40 }, (_, i) => `${noise(`k${i}`, 500)}=${noise(`v${i}`, 256)}`).join();

function read(world: TestWorld, options: any) {
  const manifest = service("web", options);
  manifest.spec.ports = manifest.spec.ports.map((one: any, i: number) => ({
    ...one,
    nodePort: 30_000 + ((i * 977) % 2768),
  }));
  return readService({ service: manifest, config: world.config.clusters[0]!, find: () => "" }, noise("uid", 32, "hex"));
}

test.each([
  ["probe paths", { ports: ports(200), annotations: paths("", 200) }],
  ["tags", { annotations: { "azure-pip-tags": tags } }],
  [
    "ranges",
    {
      annotations: {
        "azure-allowed-ip-ranges": ranges("a", 1450).join(),
        "load-balancer-source-ranges": ranges("b", 1450).join(),
      },
    },
  ],
])("a Service whose %s are too large to store is refused, and holds up no other", async (_, options) => {
  const world = new TestWorld();
  await world.apply(service("big", options), service("other"));
  expect(world.says("big")).toMatch(/^InvalidSpec: .* KiB when compressed, but the limit is/);
  expect(world.place("other")).toBe("kubernetes");
});

test("300 ports on both families, with one long probe path and any 2,000 ranges, are within the limit", () => {
  const reading = read(new TestWorld(), {
    ports: ports(300).map((one, i) => ({ ...one, port: 1 + ((i * 7919) % 65_535) })),
    ipFamilies: ["IPv4", "IPv6"],
    loadBalancerSourceRanges: ranges("", 2000),
    annotations: { "azure-load-balancer-health-probe-request-path": `/${noise("", 1023)}` },
  });
  expect(reading).toMatchObject({ kind: "valid" });
});

test("a row has room for a different intent of the largest size in each of its fields", async () => {
  const world = new TestWorld();
  await world.apply(service("web"));
  const withPaths = (seed: string, count: number) =>
    read(world, { ports: ports(300), annotations: paths(seed, count) });
  let count = 20;
  while (withPaths("", count).kind === "invalid") count--;
  const largest = (seed: string) => {
    const reading: any = withPaths(seed, count);
    return { ...reading.intent, access: { open: false, ranges: ranges(seed, 2000), tags: [], deny: true } };
  };
  const record = world.state("test").services.get("default/web")!;
  const azure = { type: "noAnswer" as const, code: "", text: noise("", 2000) };
  const failure = { kind: "rejected" as const, reason: "AzureRejected" as const, message: noise("m", 500), azure };
  const backoff = { failure, attempts: 1, notBefore: 0, inputs: "", retryRequestedAt: 0 };
  const onBalancer = (name: string) => {
    const spec = largest(name).loadBalancer;
    const names = spec.probes.map((probe: any) => probe.name);
    return [name, { spec, owned: { rule: names, probe: names }, backoff }];
  };
  const firewall = record.securityGroups[""]!;
  const rules = ["f", "g"].flatMap((seed) =>
    ["Tcp", "Udp", "*"].map((protocol) => ({ ...firewall.spec![0]!, protocol, sources: ranges(seed, 2000) })),
  );
  const { key, fields } = insertRecord({
    ...record,
    claim: { ...record.claim, intent: largest("c"), problem: failure, warnings: [noise("w", 5000)] },
    assignment: {
      ...record.assignment!,
      intent: largest("a"),
      from: { configuration: "lb1", intent: largest("o") },
      moveBackoff: backoff,
    },
    balancers: Object.fromEntries(["lb1", "lb1-internal", "lb2", "lb2-internal"].map(onBalancer)),
    publicIps: Object.fromEntries(
      ["x", "y"].map((ref) => {
        const spec = { ref, family: "IPv4" as const, generated: true, tags: { all: noise(ref, 21_000) } };
        return [ref, { spec, owned: {}, backoff }];
      }),
    ),
    securityGroups: { "": { ...firewall, spec: rules, backoff } },
  });
  expect(sizeOf(encodeFields(key, fields))).toBeLessThan(MAX_ENTITY_BYTES);
});
