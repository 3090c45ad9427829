import { text, withProperties, type StoredResource } from "../json.ts";
import { array, flag, readChildren } from "./checks.ts";

/** Only its shape: nothing about a Private Link service is validated. */
export function buildPrivateLinkService(desired: StoredResource): StoredResource {
  const { name, location, properties } = desired;
  return withProperties(desired, {
    alias: `${name}.${text(properties.resourceGuid)}.${location}.azure.privatelinkservice`.toLowerCase(),
    fqdns: array(properties.fqdns, "fqdns", desired.id),
    enableProxyProtocol: flag(desired, "enableProxyProtocol"),
    ipConfigurations: readChildren(desired, "ipConfigurations"),
    privateEndpointConnections: [],
  });
}
