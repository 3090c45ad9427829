import type { KindWriter } from "../writer/kind.ts";
import { loadBalancerWriter } from "./load-balancer/writer.ts";
import { publicIpWriter } from "./public-ip/writer.ts";
import { securityGroupWriter } from "./security-group/writer.ts";

export const WRITERS: readonly KindWriter[] = [publicIpWriter, loadBalancerWriter, securityGroupWriter];
