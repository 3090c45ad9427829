import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { EXAMPLE_NETWORK, seedNetwork } from "../../sandbox/arm/seed.ts";
import { ArmSimulator } from "../../sandbox/arm/simulator.ts";
import { azureView, comparable, restoreView } from "../support/azure-view.ts";

const CASES = new URL("../cases/", import.meta.url);
const place = { subscriptionId: "sub", resourceGroup: "cluster-rg" };

function substitute(text) {
  const serials = new Map();
  return text.replaceAll(/\$\{(uid|ip):[^}]*\}/g, (whole, kind) => {
    if (kind === "uid") return `a${createHash("md5").update(whole).digest("hex").slice(0, 31)}`;
    if (!serials.has(whole)) serials.set(whole, serials.size + 20);
    const [v4, v6] = whole.includes(":private") ? ["@private.", "fd00:224::"] : ["198.18.0.", "2001:db8::"];
    return `${whole.includes(":v6") ? v6 : v4}${serials.get(whole)}`;
  });
}

/** A private address must lie in the subnet that its frontend names. */
function placePrivateAddresses(view) {
  let text = JSON.stringify(view);
  for (const { address, subnet } of (view.loadBalancers ?? []).flatMap((balancer) => balancer.frontends)) {
    if (!address?.startsWith("@private.")) continue;
    text = text.replaceAll(address, address.replace("@private.", subnet === "frontends" ? "10.225.0." : "10.224.0."));
  }
  return JSON.parse(text);
}

const priorities = (view) => Object.fromEntries((view.securityRules ?? []).map((rule) => [rule.name, rule.priority]));

test.each(readdirSync(CASES).filter((file) => file.endsWith(".json")))(
  "accepts and gives back every state that cloud-provider-azure reached in %s",
  (file) => {
    const { steps } = JSON.parse(substitute(readFileSync(new URL(file, CASES), "utf8")));
    expect(steps.length).toBeGreaterThan(0);
    for (const step of steps) {
      const recorded = placePrivateAddresses(step.expect.azure);
      const simulator = new ArmSimulator({ now: () => 0, random: () => 0.5 });
      seedNetwork(simulator, { ...EXAMPLE_NETWORK, ...place });

      restoreView(simulator, recorded, place);

      expect(comparable(azureView(simulator))).toEqual(comparable(recorded));
      expect(priorities(azureView(simulator))).toEqual(priorities(recorded));
    }
  },
);

test("a comparable view ignores order, priorities and Berth's tags, and nothing else", () => {
  const view = {
    publicIPs: [
      { name: "b", tags: { "berth-owner": "x" } },
      { name: "a", tags: { berth: "x", team: "blue" } },
    ],
    securityRules: [{ name: "r", priority: 500, ports: ["80", "443"] }],
  };
  expect(comparable(view)).toStrictEqual({
    publicIPs: [{ name: "a", tags: { team: "blue" } }, { name: "b" }],
    securityRules: [{ name: "r", ports: ["443", "80"] }],
  });
});
