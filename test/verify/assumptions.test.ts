// For each assumption, an Azure that behaves otherwise in one respect, and what `berth verify` then says.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { exitCodeOf } from "../../shared/operator/verify/report.ts";
import { equal } from "../../shared/util/data.ts";
import { notHolding, OF_SERVICES, type Reply, Rig, type Sent, type Twist, withVerdict } from "./fixture.ts";

const IP = /^publicIPAddresses\/[^/]+$/;
const BALANCER = /^loadBalancers\/[^/]+$/;
const POOL = /\/backendAddressPools\//;
const SECURITY_GROUP = /^networkSecurityGroups\//;
const POOLS = "loadBalancers/pools-internal";

const error = (status: number, code: string): Reply => ({
  status,
  headers: {},
  body: { error: { code, message: "No." } },
});
const stored = ({ arm }: Rig, { url }: Sent): any => arm.get(new URL(url).pathname);
const poolsOf = (body: any): any[] => body?.properties?.backendAddressPools ?? [];
const membersOf = (pool: any): any[] => pool.properties.loadBalancerBackendAddresses ?? [];

const ignores =
  (header: string, path: RegExp, when: (sent: Sent, rig: Rig) => boolean = () => true): Twist =>
  (sent, pass, rig) => {
    if (path.test(sent.path) && when(sent, rig)) delete sent.headers[header];
    return pass();
  };
const exists = (sent: Sent, rig: Rig) => stored(rig, sent) !== undefined;
const isMissing = (sent: Sent, rig: Rig) => !exists(sent, rig);

/** Edits each resource at this path that a read returns, alone or in a list. */
const reads =
  (path: RegExp, edit: (resource: any, rig: Rig) => unknown): Twist =>
  (sent, pass, rig) => {
    const reply = pass();
    const resources = sent.method === "GET" ? (reply.body?.value ?? [reply.body]) : [];
    for (const one of resources) if (path.test(one?.id?.replace(/.*Microsoft\.Network\//, "") ?? "")) edit(one, rig);
    return reply;
  };

const rewords =
  (code: RegExp, change: object): Twist =>
  (_, pass) => {
    const reply = pass();
    if (code.test(JSON.stringify(reply.body?.error ?? ""))) Object.assign(reply.body.error, { details: [] }, change);
    return reply;
  };

const acceptsRules =
  (isOdd: (rules: any[]) => boolean): Twist =>
  (sent, pass) => {
    if (sent.path === "networkSecurityGroups/rules" && sent.body && isOdd(sent.body.properties.securityRules))
      sent.body.properties.securityRules = [];
    return pass();
  };
const acceptsSource = (source: string) => acceptsRules((rules) => JSON.stringify(rules).includes(`"${source}"`));

function skipsWriteThatChangesNothing(path: RegExp): Twist {
  const lastRead = new Map<string, unknown>();
  return (sent, pass) => {
    const isSame = sent.method === "PUT" && equal(sent.body, lastRead.get(sent.path));
    if (isSame && path.test(sent.path)) return { status: 200, headers: {}, body: sent.body };
    const reply = pass();
    lastRead.set(sent.path, sent.method === "GET" ? reply.body : undefined);
    return reply;
  };
}

/** After each PUT of the load balancer, its pools' members are rewritten. */
const parentPutRewrites =
  (rewrite: (members: any[]) => any[]): Twist =>
  (sent, pass, rig) => {
    const reply = pass();
    if (sent.method !== "PUT" || sent.path !== POOLS || reply.status >= 300) return reply;
    for (const pool of poolsOf(stored(rig, sent)).filter(({ name }) => name !== "spare")) {
      const properties = { ...pool.properties, loadBalancerBackendAddresses: rewrite(membersOf(pool)) };
      rig.arm.put(pool.id, { ...pool, properties });
    }
    return reply;
  };

/** The load balancer's ETag, as reads show it, stays the same while the second pool is made. */
function poolPutKeepsEtag(): Twist {
  let last: string | undefined;
  return (sent, pass, rig) => {
    if (!sent.path.startsWith(POOLS) || !rig.hasFinished("admin-state-survives")) return pass();
    if (rig.hasFinished("pool-changes-etag")) return pass();
    const reply = pass();
    if (sent.method === "GET" && sent.path === POOLS) {
      last ??= reply.body.etag;
      reply.body.etag = last;
    }
    return reply;
  };
}

const TWISTS: [assumption: string, twist: Twist][] = [
  ["not-found", (sent, pass) => (sent.url.includes("-absent/") ? error(404, "NoSuchGroup") : pass())],
  [
    "public-ip-address",
    reads(
      IP,
      (ip, rig) => ip.tags.changed && !rig.hasFinished("public-ip-address") && (ip.properties.ipAddress = "198.18.9.9"),
    ),
  ],
  ["error-dns-label-taken", rewords(/DnsRecordInUse/, { code: "NameTaken" })],
  ["error-missing-reference", rewords(/InvalidResourceReference/, { code: "BadRequest" })],
  ["public-ip-attachment", reads(IP, (ip) => delete ip.properties.ipConfiguration)],
  ["error-public-ip-in-use", rewords(/PublicIPReferencedByMultiple/, { message: "It is in use." })],
  [
    "public-ip-released",
    reads(IP, (ip, rig) => {
      const isReleased = rig.hasFinished("error-public-ip-in-use") && ip.tags.changed;
      if (isReleased) ip.properties.ipConfiguration ??= { id: "a frontend that is gone" };
    }),
  ],
  ["public-ip-etag", skipsWriteThatChangesNothing(IP)],
  ["public-ip-if-none-match", ignores("if-none-match", IP)],
  ["public-ip-if-match", ignores("if-match", IP, exists)],
  ["public-ip-stays-deleted", ignores("if-match", IP, isMissing)],
  [
    "pool-members",
    reads(/pools-internal$/, (lb) =>
      poolsOf(lb).forEach((pool) => delete pool.properties.loadBalancerBackendAddresses),
    ),
  ],
  ["shared-etag", reads(BALANCER, (lb) => lb.properties.probes.forEach((probe: any) => (probe.etag = 'W/"own"')))],
  [
    "members-survive",
    parentPutRewrites((members) => (members.some((one) => one.properties.adminState) ? members : [])),
  ],
  [
    "admin-state",
    (sent, pass) => {
      if (sent.path.startsWith(`${POOLS}/`) && sent.body)
        for (const one of membersOf(sent.body)) delete one.properties.adminState;
      return pass();
    },
  ],
  [
    "admin-state-survives",
    parentPutRewrites((members) =>
      members.map((one) => ({ ...one, properties: { ipAddress: one.properties.ipAddress } })),
    ),
  ],
  ["pool-changes-etag", poolPutKeepsEtag()],
  [
    "overlapping-writes",
    (sent, pass, rig) => {
      const isBusy =
        sent.path === `${POOLS}/backendAddressPools/spare` &&
        stored(rig, sent)?.properties.provisioningState === "Updating";
      return isBusy && sent.method === "PUT" ? error(400, "NotNow") : pass();
    },
  ],
  ["pool-if-none-match", ignores("if-none-match", POOL)],
  ["pool-if-match", ignores("if-match", POOL, ({ method }) => method === "DELETE")],
  [
    "pool-delete",
    (sent, pass, rig) => {
      const isCurrent = sent.path.endsWith("/spare") && sent.headers["if-match"] === stored(rig, sent)?.etag;
      return sent.method === "DELETE" && isCurrent ? error(400, "PoolHasMembers") : pass();
    },
  ],
  ["load-balancer-etag", skipsWriteThatChangesNothing(BALANCER)],
  ["load-balancer-if-none-match", ignores("if-none-match", BALANCER)],
  ["load-balancer-if-match", ignores("if-match", BALANCER, exists)],
  [
    "private-address-stays",
    reads(/private-1/, (lb, rig) => {
      const isUpdated = lb.properties.loadBalancingRules[0].properties.frontendPort === 81;
      if (isUpdated && !rig.hasFinished("private-address-stays"))
        lb.properties.frontendIPConfigurations[0].properties.privateIPAddress = "10.224.1.99";
    }),
  ],
  ["error-address-taken", rewords(/PrivateIPAddress(InUse|IsAllocated)/, { code: "AddressClash" })],
  ["error-address-unusable", rewords(/ReservedRange/, { code: "BadAddress" })],
  [
    "private-address-moves",
    (sent, pass, rig) =>
      sent.method === "PUT" &&
      sent.path.includes("private-2") &&
      rig.hasFinished("error-address-unusable") &&
      !rig.hasFinished("private-address-moves")
        ? error(400, "PrivateIPAddressIsAllocated")
        : pass(),
  ],
  ["load-balancer-stays-deleted", ignores("if-match", BALANCER, isMissing)],
  ["security-group-etag", skipsWriteThatChangesNothing(SECURITY_GROUP)],
  ["security-group-if-match", ignores("if-match", SECURITY_GROUP)],
  ["error-unknown-service-tag", rewords(/NoSuchServiceTag/, { message: "A rule is invalid." })],
  ["security-rule-host-bits", acceptsSource("192.0.2.1/24")],
  ["security-rule-overlap", acceptsSource("192.0.2.0/25")],
  ["security-rule-tag-in-list", acceptsSource("AzureLoadBalancer")],
  ["security-rule-families", acceptsSource("2001:db8::/32")],
  ["security-rule-priority", acceptsRules((rules) => rules.length === 2)],
  [
    "services-served",
    (sent, pass) =>
      sent.path === "loadBalancers/services" && JSON.stringify(sent.body ?? "").includes('"Udp"')
        ? error(400, "RuleNotSupported")
        : pass(),
  ],
  [
    "second-pass",
    reads(/^loadBalancers\/services$/, (lb, rig) => {
      if (rig.hasFinished("services-served") && !rig.hasFinished("second-pass"))
        lb.properties.loadBalancingRules[0].properties.idleTimeoutInMinutes = 4;
    }),
  ],
  [
    "adoption",
    reads(IP, (ip, rig) => {
      if (rig.hasFinished("second-pass") && !rig.hasFinished("adoption")) delete ip.tags.sample;
    }),
  ],
  [
    "services-edited",
    (sent, pass) =>
      sent.path.startsWith("loadBalancers/services") && JSON.stringify(sent.body ?? "").includes('"Down"')
        ? error(400, "AdminStateNotSupported")
        : pass(),
  ],
  [
    "services-deleted",
    (sent, pass) =>
      sent.method === "DELETE" && sent.path === "loadBalancers/services" ? error(400, "CannotDelete") : pass(),
  ],
];

test("every assumption holds on the simulator, is documented, and has a way to fail below", async () => {
  const report = await new Rig().run();
  expect(notHolding(report)).toEqual([]);
  expect(exitCodeOf(report)).toBe(0);
  const ids = report.assumptions.map(({ id }) => id);
  expect(TWISTS.map(([id]) => id)).toEqual(ids);
  const page = readFileSync("docs/verify.md", "utf8");
  expect(ids.filter((id) => !page.includes(`\`${id}\``))).toEqual([]);
});

test.each(TWISTS.map(([id]) => id))("%s holds when it is tried alone", async (id) => {
  expect((await new Rig().run([id])).assumptions).toMatchObject([{ id, verdict: "holds" }]);
});

test.each(TWISTS)("%s fails, and no other does, when Azure behaves otherwise", async (id, twist) => {
  const rig = new Rig(twist);
  const alike = TWISTS.map(([other]) => other).filter(
    (other) => OF_SERVICES.includes(other) === OF_SERVICES.includes(id),
  );
  const report = await rig.run(alike);
  expect(withVerdict(report, "fails"), notHolding(report).join("\n")).toEqual([id]);
  expect(exitCodeOf(report)).toBe(1);
  expect(rig.groups()).toEqual([]);
});

test.each([
  [
    "loadBalancers/services",
    "idleTimeoutInMinutes from 4 to 30",
    (lb: any) => (lb.properties.loadBalancingRules[0].properties.idleTimeoutInMinutes = 4),
  ],
  [
    "networkSecurityGroups/services",
    'access from "Deny" to "Allow"',
    ({ properties }: any) => properties.securityRules.forEach((rule: any) => (rule.properties.access = "Deny")),
  ],
])(
  "when Azure rewrites a field of %s, Berth's writes are cut short and the field is named",
  async (path, field, edit) => {
    const report = await new Rig(reads(new RegExp(`^${path}$`), edit)).run(["services-served"]);
    expect(report.assumptions.find(({ id }) => id === "services-served")).toMatchObject({
      verdict: "fails",
      detail: expect.stringContaining(field),
    });
    expect(report.operations.filter(({ resource }) => resource === path).length).toBeLessThan(10);
  },
);
