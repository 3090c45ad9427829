import { nodesStep } from "../nodes/step.ts";
import { placementStep } from "../placement/step.ts";
import type { Step } from "../ports.ts";
import { adoptStep } from "../recovery/step-adopt.ts";
import { driftStep } from "../recovery/step-drift.ts";
import { sweepStep } from "../recovery/step-sweep.ts";
import { balancerStep } from "../resources/load-balancer/step.ts";
import { addressStep } from "../resources/public-ip/step.ts";
import { firewallStep } from "../resources/security-group/step.ts";
import { confirmDeletionStep } from "../service-set/step-confirm-deletion.ts";
import { serviceSetStep } from "../service-set/step.ts";
import { serviceStep } from "../service/step.ts";
import type { StepName } from "../state/tasks.ts";

export const STEPS: Readonly<Record<StepName, Step>> = {
  serviceSet: serviceSetStep,
  confirmDeletion: confirmDeletionStep,
  service: serviceStep,
  placement: placementStep,
  nodes: nodesStep,
  address: addressStep,
  balancer: balancerStep,
  firewall: firewallStep,
  adopt: adoptStep,
  drift: driftStep,
  sweep: sweepStep,
};
