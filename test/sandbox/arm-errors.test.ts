import { describe, expect, test } from "vitest";
import { denyAssignment, managementLock, missingJoinPermission } from "../../sandbox/arm/access.ts";
import {
  balancer,
  createAzure,
  id,
  IP,
  LB,
  NSG,
  pinned,
  POOL,
  pool,
  publicFrontend,
  publicIp,
  securityGroup,
  securityRule,
  times,
  VNET,
} from "./arm-fixture.ts";

const GROUP = "/subscriptions/sub/resourceGroups/rg";
const NIC = id("networkInterfaces/nic/ipConfigurations/one");
const withFrontends = (...frontendIPConfigurations) => balancer({ frontendIPConfigurations });

/** The status and the codes, outermost first. */
const codes = ({ status, body }) =>
  [status, body?.error?.code, ...(body?.error?.details ?? []).map(({ code }) => code)].filter(Boolean).join(" ");

function expectError(response, expected, ...named) {
  expect(codes(response)).toBe(expected);
  const { message } = response.body.error.details?.[0] ?? response.body.error;
  for (const text of named) expect(message).toContain(text);
}

describe("a wrapped error", () => {
  test.each([
    [LB, balancer()],
    [NSG, securityGroup()],
  ])("gives both ETags for a wrong If-Match on %s", (path, body) => {
    const { sim, send } = createAzure();
    const { etag } = sim.put(path, body);
    const response = send("PUT", path, body, { "If-Match": 'W/"old"' });
    expectError(response, "412 PreconditionFailed PreconditionFailedEtagMismatch", 'W/"old"', etag, path);
    expect(response.body.error.message).not.toContain(etag);
  });

  test("says that a resource is busy, as a 429 or else as a 409", () => {
    const { sim, send } = createAzure({ pace: "recorded" });
    sim.put(LB, balancer());
    send("PUT", POOL, pool("10.224.0.9"));
    const response = send("DELETE", LB);
    expectError(response, "429 RetryableError RetryableErrorDueToAnotherOperation", POOL);
    expect(response.headers["retry-after"]).toBe("10");
    sim.busyStatus = 409;
    expectError(send("DELETE", LB), "409 AnotherOperationInProgress", POOL);
  });

  test("names a public IP in mid-operation, while a Failed one is refused outright", () => {
    const { sim, send, wait } = createAzure({ latencyMs: 1000 });
    const attach = () => send("PUT", LB, withFrontends(publicFrontend()));
    send("PUT", IP, publicIp());
    expectError(attach(), "429 RetryableError ReferencedResourceNotProvisioned", IP, "Updating");
    sim.setFailed(IP);
    expectError(attach(), "400 ReferencedResourceNotProvisioned", IP, "Failed");
    send("PUT", IP, publicIp());
    wait(1000);
    expect(attach().status).toBe(201);
  });
});

test("the gateway's 404s have no details, and a missing pool's has an empty list", () => {
  const { sim, send } = createAzure();
  const message = expect.any(String);
  const missing = send("GET", LB);
  expect(missing.body).toEqual({ error: { code: "ResourceNotFound", message } });
  expect(missing.headers["x-ms-failure-cause"]).toBe("gateway");
  const list = send("GET", id("loadBalancers").replace("/rg/", "/none/"));
  expect(list.body).toEqual({ error: { code: "ResourceGroupNotFound", message } });
  sim.put(LB, balancer());
  const child = send("GET", `${POOL}2`);
  expect(child.body).toEqual({ error: { code: "NotFound", message, details: [] } });
  expect(child.headers["x-ms-failure-cause"]).toBeUndefined();
});

describe("a refusal names", () => {
  test("the frontends that want one private address", () => {
    const { sim, send } = createAzure();
    const [a, b] = [pinned("a", "10.224.0.9"), pinned("b", "10.224.0.9")];
    const frontend = (lb, name) => `${lb}/frontendIPConfigurations/${name}`;
    expectError(
      send("PUT", LB, withFrontends(a, b)),
      "400 MultipleIpConfigsRequestSamePrivateIpAddress",
      frontend(LB, "a"),
      frontend(LB, "b"),
      "10.224.0.9",
    );
    sim.put(LB, withFrontends(a));
    expectError(
      send("PUT", `${LB}2`, withFrontends(b)),
      "400 PrivateIPAddressIsAllocated",
      frontend(LB, "a"),
      frontend(`${LB}2`, "b"),
      "10.224.0.9",
    );
  });

  test.each([
    ["publicIps", "PublicIPCountLimitReached"],
    ["staticPublicIps", "StaticPublicIPCountLimitReached"],
  ])("the quota of %s", (limit, code) => {
    const { sim, send } = createAzure();
    sim.limits[limit] = 3;
    expect(times(3, (n) => send("PUT", `${IP}${n}`, publicIp()).status)).toEqual([201, 201, 201]);
    expectError(send("PUT", IP, publicIp()), `400 ${code}`, "more than 3 ");
  });

  test("a DNS name or a public IP that is taken", () => {
    const { sim, send } = createAzure();
    const labelled = publicIp({ dnsSettings: { domainNameLabel: "shop" } });
    sim.put(IP, labelled);
    expectError(send("PUT", `${IP}2`, labelled), "400 DnsRecordInUse", "shop.eastus.cloudapp.azure.com");
    const twice = withFrontends(publicFrontend("a"), publicFrontend("b"));
    expectError(send("PUT", LB, twice), "400 PublicIPReferencedByMultipleIPConfigs", IP);
  });

  test("a security rule and its bad value, but no rule when the group is full", () => {
    const { sim, send } = createAzure();
    const from = (...sourceAddressPrefixes) =>
      send("PUT", NSG, securityGroup(securityRule({ sourceAddressPrefix: undefined, sourceAddressPrefixes })));
    const rule = `${NSG}/securityRules/allow`;
    expectError(from("10.0.0.1/8"), "400 SecurityRuleInvalidAddressPrefix", rule, "10.0.0.1/8");
    expectError(from("Internet"), "400 SecurityRuleParameterContainsUnsupportedValue", rule, "Internet");
    sim.limits.securityAddresses = 1;
    const full = from("10.0.0.1", "10.0.0.2");
    expectError(full, "400 SecurityRuleAddressesOrPortsPerSecurityGroupLimitReached", NSG, " 2 ");
    expect(full.body.error.message).not.toContain(rule);
  });

  test("a pool whose network interfaces a write would change, or mix with addresses", () => {
    const { sim, send } = createAzure();
    const put = (...loadBalancerBackendAddresses) =>
      send("PUT", POOL, { properties: { virtualNetwork: { id: VNET }, loadBalancerBackendAddresses } });
    const nic = { name: "nic", properties: { networkInterfaceIPConfiguration: { id: NIC } } };
    const address = { name: "node", properties: { ipAddress: "10.224.0.9" } };
    sim.put(LB, balancer());
    expectError(put(nic), "400 ModificationOfNICIpConfigBackendPoolNotSupported", POOL);
    sim.setNicMembers(POOL, [NIC]);
    expectError(put(), "400 ModificationOfNICIpConfigBackendPoolNotSupported", POOL);
    expectError(put(nic, address), "400 CannotMixIPBasedAddressesAndIPConfigurationsOnLoadBalancerBackendAddressPool");
    expect(put(nic).status).toBe(200);
  });
});

test("a request may have 4,194,304 bytes, and not one more", () => {
  const { sim, send } = createAzure();
  const sized = (bytes) => {
    const padding = bytes - JSON.stringify(publicIp({ note: "" })).length;
    return publicIp({ note: "é".repeat(100) + "x".repeat(padding - 200) });
  };
  expectError(send("PUT", IP, sized(4_194_305)), "413 RequestContentTooLarge");
  expect(sim.get(IP)).toBeUndefined();
  expect(send("PUT", IP, sized(4_194_304)).status).toBe(201);
});

describe("access", () => {
  const denied = "403 DenyAssignmentAuthorizationFailed";
  test.each([
    ["a deny assignment", denyAssignment(GROUP.toUpperCase()), denied, denied],
    ["a deny assignment on another group", denyAssignment(GROUP.slice(0, -1)), "200", "202"],
    ["a read-only lock", managementLock(NSG), "409 ScopeLocked", "409 ScopeLocked"],
    ["a delete lock", managementLock("/subscriptions/sub", "CanNotDelete"), "200", "409 ScopeLocked"],
  ])("with %s, reads pass", (_, fault, onPut, onDelete) => {
    const { sim, send } = createAzure();
    sim.inject(fault);
    const answers = [send("GET", NSG), send("PUT", NSG, securityGroup()), send("DELETE", NSG)];
    expect(answers.map(codes)).toEqual(["200", onPut, onDelete]);
  });

  test("without the permission to join, the missing action and its scope are named", () => {
    const { sim, send } = createAzure();
    sim.put(IP, publicIp());
    sim.inject(missingJoinPermission(VNET));
    const refused = "403 LinkedAuthorizationFailed";
    expectError(send("PUT", LB, balancer()), refused, "subnets/join/action", `${VNET}/subnets/nodes`);
    expect(send("PUT", LB, withFrontends(publicFrontend())).status).toBe(201);
    expectError(send("PUT", POOL, pool()), refused, "virtualNetworks/joinLoadBalancer/action", VNET);
  });
});

describe("a pool with IP members", () => {
  function filled(options) {
    const azure = createAzure(options);
    azure.sim.put(LB, balancer());
    azure.sim.put(POOL, pool("10.224.0.9"));
    return { ...azure, leaveOut: () => codes(azure.send("PUT", LB, balancer({ backendAddressPools: [] }))) };
  }

  test("goes by its own DELETE, which keeps the load balancer busy and changes its ETag", () => {
    const { sim, send, wait } = filled({ latencyMs: 1000, poolsNeedDelete: true });
    const etags = [sim.get(LB).etag];
    expect(send("DELETE", POOL, undefined, { "If-Match": etags[0] }).status).toBe(202);
    etags.push(sim.get(LB).etag);
    expect([LB, POOL].map((path) => sim.get(path).properties.provisioningState)).toEqual(["Updating", "Deleting"]);
    wait(1000);
    expect(new Set([...etags, sim.get(LB).etag]).size).toBe(3);
    expect([codes(send("GET", POOL)), codes(send("DELETE", POOL))]).toEqual(["404 NotFound", "204"]);
  });

  test("can be left out of its parent's PUT, unless poolsNeedDelete is set", () => {
    expect(filled({}).leaveOut()).toBe("200");
    const { sim, leaveOut } = filled({ poolsNeedDelete: true });
    expect(leaveOut()).toBe("400 LoadBalancerBackendAddressPoolInUse");
    sim.put(POOL, pool());
    expect(leaveOut()).toBe("200");
  });
});
