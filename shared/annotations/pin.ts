// The address that a Service pins, by annotation or in its spec.
import type { Service } from "../kubernetes/objects.ts";
import { quote } from "../util/text.ts";
import { type Family, familyOf, readAddress } from "../util/values.ts";
import type { AnnotationReader } from "./reader.ts";
import { ANNOTATIONS } from "./table.ts";

export function readPin(service: Service, reader: AnnotationReader, family: Family): string | undefined {
  const annotated = reader.get(family === "IPv4" ? ANNOTATIONS.ipv4 : ANNOTATIONS.ipv6);
  const text = service.spec.loadBalancerIP?.trim() ?? "";
  if (annotated !== undefined || text === "") return annotated;
  const address = readAddress(text);
  if (address === undefined) reader.errors.add(`spec.loadBalancerIP is ${quote(text)}, but must be one address`);
  return address !== undefined && familyOf(address) === family ? address : undefined;
}
