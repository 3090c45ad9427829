import { describe, expect, test } from "vitest";
import {
  balancer,
  createAzure,
  id,
  IP,
  LB,
  NSG,
  POOL,
  pool,
  privateFrontend,
  probe,
  publicFrontend,
  publicIp,
  rule,
  securityGroup,
  securityRule,
} from "./arm-fixture.ts";

describe("a body", () => {
  test("of a new public IP has Azure's defaults, unsorted zones, and no address until its operation ends", () => {
    const { sim, send, wait } = createAzure({ latencyMs: 1000 });
    const { body } = send("PUT", IP, publicIp({}, { zones: ["1", "2", "3"] }));
    expect(body).toMatchObject({ sku: { name: "Standard", tier: "Regional" }, zones: ["3", "1", "2"] });
    expect(body.properties).toEqual({
      provisioningState: "Updating",
      resourceGuid: expect.any(String),
      publicIPAddressVersion: "IPv4",
      publicIPAllocationMethod: "Static",
      idleTimeoutInMinutes: 4,
      ipTags: [],
      ddosSettings: { protectionMode: "VirtualNetworkInherited" },
    });
    wait(1000);
    expect(sim.get(IP).properties.ipAddress).toBe("198.18.0.1");
  });

  test("of a load balancer has every list, and of a public IP that was sent whole only the id", () => {
    const { sim, send } = createAzure();
    const frontend = { name: "front", properties: { publicIPAddress: sim.put(IP, publicIp()) } };
    send("PUT", LB, balancer({ frontendIPConfigurations: [frontend] }));
    const { properties } = send("GET", LB).body;
    expect(properties.frontendIPConfigurations[0].properties).toEqual({
      provisioningState: "Succeeded",
      privateIPAllocationMethod: "Dynamic",
      publicIPAddress: { id: IP },
    });
    for (const list of ["loadBalancingRules", "probes", "inboundNatRules", "inboundNatPools", "outboundRules"])
      expect(properties[list]).toEqual([]);
  });

  test("of an internal load balancer has the defaults of rules and probes, and unsorted zones", () => {
    const { properties } = createAzure().sim.put(
      LB,
      balancer({
        frontendIPConfigurations: [{ ...privateFrontend(), zones: ["1", "2", "3"] }],
        loadBalancingRules: [rule("rule", { disableOutboundSnat: true })],
        probes: [probe()],
      }),
    );
    expect(properties.frontendIPConfigurations[0].zones).toEqual(["3", "1", "2"]);
    expect(properties.loadBalancingRules[0].properties).toMatchObject({
      backendAddressPools: [{ id: POOL }],
      allowBackendPortConflict: false,
      enableDestinationServiceEndpoint: false,
      disableOutboundSnat: true,
    });
    expect(properties.probes[0].properties).toMatchObject({ numberOfProbes: 2, probeThreshold: 1 });
  });

  test("of a security rule has empty plural fields, and keeps an empty singular one", () => {
    const sent = securityGroup(securityRule({ destinationPortRange: "" }));
    expect(createAzure().sim.put(NSG, sent).properties.securityRules[0].properties).toMatchObject({
      sourceAddressPrefixes: [],
      sourcePortRanges: [],
      destinationAddressPrefixes: [],
      destinationPortRange: "",
    });
  });

  test("of a pool gives each member an id, a type and the load balancer's ETag, which a parent's PUT cannot alter", () => {
    const { sim } = createAzure();
    sim.put(LB, balancer());
    sim.put(POOL, pool("10.224.0.9"));
    const { etag } = sim.put(
      LB,
      balancer({ backendAddressPools: [{ name: "pool", ...pool("10.224.0.7", "10.224.0.8") }] }),
    );
    expect(sim.get(POOL).properties.loadBalancerBackendAddresses).toEqual([
      {
        name: "node-0",
        id: `${POOL}/loadBalancerBackendAddresses/node-0`,
        etag,
        type: "Microsoft.Network/loadBalancers/backendAddressPools/loadBalancerBackendAddresses",
        properties: { provisioningState: "Succeeded", ipAddress: "10.224.0.9", inboundNatRulesPortMapping: [] },
      },
    ]);
  });

  test("of a NIC-based pool lists each interface twice, in upper case and without an address", () => {
    const { sim } = createAzure();
    sim.put(LB, balancer({ loadBalancingRules: [rule()] }));
    sim.setNicMembers(POOL, [id("networkInterfaces/nic/ipConfigurations/one")]);
    sim.put(LB, sim.get(LB));
    const reference = { id: id("networkInterfaces/NIC/ipConfigurations/ONE").replace("/rg/", "/RG/") };
    const { backendIPConfigurations, loadBalancerBackendAddresses } = sim.get(POOL).properties;
    expect(backendIPConfigurations).toEqual([reference]);
    expect(loadBalancerBackendAddresses.map(({ properties }) => properties)).toEqual([
      { provisioningState: "Succeeded", networkInterfaceIPConfiguration: reference },
    ]);
  });

  test("of a Private Link service has its frontends and an alias", () => {
    const { sim, send } = createAzure();
    const frontend = `${LB}/frontendIPConfigurations/front`;
    sim.put(LB, balancer());
    sim.attachPrivateLinkService(frontend, id("privateLinkServices/pls"));
    expect(send("GET", id("privateLinkServices")).body.value[0].properties).toMatchObject({
      loadBalancerFrontendIpConfigurations: [{ id: frontend }],
      alias: expect.stringMatching(/^pls\..+\.eastus\.azure\.privatelinkservice$/),
      enableProxyProtocol: false,
    });
  });
});

describe("a PUT", () => {
  const summary = ({ status, body, headers }) => [status, body.properties.provisioningState, headers["retry-after"]];

  test("that changes something answers 200 and Updating, with one ETag at its start and another at its end", () => {
    const { sim, send, wait } = createAzure({ latencyMs: 1000 });
    const before = sim.put(LB, balancer());
    const reply = send("PUT", LB, balancer({ probes: [probe()] }));
    expect(summary(reply)).toEqual([200, "Updating", "1"]);
    wait(1000);
    const after = sim.get(LB);
    expect(new Set([before.etag, reply.body.etag, after.etag]).size).toBe(3);
    expect([after.properties.probes[0].etag, sim.get(POOL).etag]).toEqual([after.etag, after.etag]);
  });

  test.each([IP, LB, POOL, NSG])(
    "that changes nothing in %s is Succeeded at once, with an operation and a new ETag",
    (path) => {
      const { sim, send } = createAzure({ pace: "recorded" });
      sim.put(IP, publicIp());
      sim.put(LB, balancer({ frontendIPConfigurations: [publicFrontend()], loadBalancingRules: [rule()] }));
      sim.put(POOL, pool("10.224.0.9"));
      const before = send("GET", path).body;
      const reply = send("PUT", path, before);
      expect(summary(reply)).toEqual([200, "Succeeded", undefined]);
      expect(reply.body.etag).not.toBe(before.etag);
      expect(send("GET", reply.headers["azure-asyncoperation"]).body).toEqual({ status: "Succeeded" });
    },
  );

  test("of a Failed resource takes its time, even if it changes nothing", () => {
    const { sim, send } = createAzure({ pace: "recorded" });
    sim.setFailed(NSG);
    expect(summary(send("PUT", NSG, sim.get(NSG)))).toEqual([200, "Updating", "3"]);
  });

  test("of a public load balancer without a pool is Succeeded at once", () => {
    const { sim, send } = createAzure({ pace: "recorded" });
    sim.put(IP, publicIp());
    const bare = balancer({ frontendIPConfigurations: [publicFrontend()], backendAddressPools: [] });
    expect(summary(send("PUT", LB, bare))).toEqual([201, "Succeeded", undefined]);
  });
});

describe("an operation's link", () => {
  function deleting() {
    const azure = createAzure({ latencyMs: 1000 });
    const { headers } = azure.send("DELETE", `https://arm.example${NSG}`);
    return { ...azure, link: headers["azure-asyncoperation"], location: headers.location };
  }

  test("is on ARM's host, under the subscription, and about 3,000 characters long", () => {
    const { send, wait, link, location } = deleting();
    for (const url of [link, location]) {
      expect(url).toMatch(
        /^https:\/\/arm\.example\/subscriptions\/sub\/providers\/Microsoft\.Network\/locations\/eastus\//,
      );
      expect([...new URL(url).searchParams.keys()]).toEqual(["api-version", "t", "c", "s", "h"]);
      expect(Math.round(url.length / 200) * 200).toBe(3000);
    }
    expect([send("GET", link).body.status, send("GET", location).status]).toEqual(["InProgress", 202]);
    wait(1000);
    expect([send("GET", link).body.status, send("GET", location).status]).toEqual(["Succeeded", 204]);
  });

  test("is refused if it is altered, cut short, or has another operation's signature", () => {
    const { send, link } = deleting();
    const other = send("PUT", IP, publicIp()).headers["azure-asyncoperation"];
    const spoilt = [
      ...["t", "c", "s", "h"].map((name) => link.replace(`&${name}=`, `&${name}=1`)),
      link.slice(0, 2000),
      link.split("&")[0],
      link.split("&")[0] + other.slice(other.indexOf("&")),
    ];
    for (const url of spoilt)
      expect(send("GET", url)).toMatchObject({ status: 400, body: { error: { code: "InvalidOperationSignature" } } });
  });

  test("needs no signature if the state was saved by a version that signed none", () => {
    const { sim, send, link } = deleting();
    const saved = sim.snapshot();
    sim.restore(saved);
    expect(send("GET", link.split("&")[0]).status).toBe(400);
    delete saved.operations.unsigned;
    sim.restore(saved);
    sim.restore(sim.snapshot());
    expect(send("GET", link.split("&")[0]).status).toBe(200);
  });
});
