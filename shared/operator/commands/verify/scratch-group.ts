// The resource group that `berth verify` makes and removes. ARM's PUT of a group also updates one that exists, and takes
// no condition, so the name is random, is read first, and counts as Berth's only on evidence that this run created it.
import { CloudError, httpStatusOf } from "../../../azure/failure.ts";
import { type Resource, tagOf } from "../../../azure/resources.ts";
import type { Receipt } from "../../../ports.ts";
import type { GroupState } from "../../verify/report.ts";
import { type ArmSession, isThrottle, type OperationLabel } from "./session.ts";

export const RUN_TAG = "berth-verify";

/** ARM may deny for a while that a new group exists, so it is asked again. If it keeps to that, the group may still be there. */
const LOOKS = 6;
const LOOK_GAP_MS = 5000;

/** Each call is one request, never retried. Failures are CloudErrors. */
export interface ResourceGroups {
  get(name: string): Promise<Resource | undefined>;
  put(name: string, body: object): Promise<"created" | "updated">;
  delete(name: string): Promise<Receipt>;
}

export class ScratchGroup {
  readonly name: string;
  readonly #groups: ResourceGroups;
  readonly #run: string;
  /** `unconfirmed`: the PUT was sent, and may or may not have arrived. */
  #state: "notMade" | "unconfirmed" | "made" | "deleting" | "removed" = "notMade";

  /** `run` is random, and marks the group as this run's. */
  constructor(groups: ResourceGroups, name: string, run: string) {
    this.name = name;
    this.#groups = groups;
    this.#run = run;
  }

  get state(): GroupState {
    return this.#state === "made" || this.#state === "unconfirmed" ? "left" : this.#state;
  }

  async make(session: ArmSession, location: string, tags: Record<string, string>): Promise<void> {
    if ((await session.request(() => this.#groups.get(this.name))) !== undefined)
      throw new Error(`Resource group ${this.name} exists already, and is left as it is. Run this again.`);
    const body = { location, tags: { ...tags, [RUN_TAG]: this.#run } };
    try {
      // Only a throttled PUT is repeated: after a lost answer, "updated" would not tell whose group it is.
      const finish = await session.start(this.#label("PUT"), () => this.#put(body), isThrottle);
      await finish();
    } catch (error) {
      if (this.#state !== "unconfirmed" || !(await this.#confirm(session))) throw error;
    }
    if (this.#state !== "made") {
      throw new Error(
        `Azure says that resource group ${this.name} existed, just after saying that it did not. Its tags were replaced. It is neither used nor removed.`,
      );
    }
  }

  async #put(body: object): Promise<undefined> {
    this.#state = "unconfirmed";
    try {
      this.#state = (await this.#groups.put(this.name, body)) === "created" ? "made" : "notMade";
      return undefined;
    } catch (error) {
      const status = error instanceof CloudError ? httpStatusOf(error.fault) : undefined;
      if (status !== undefined && status < 500 && status !== 408) this.#state = "notMade";
      throw error;
    }
  }

  /** Whether the unanswered PUT made the group. */
  async #confirm(session: ArmSession): Promise<boolean> {
    let live: Resource | undefined;
    for (let look = 0; look < LOOKS && live === undefined; look++) {
      await session.sleep(look === 0 ? 0 : LOOK_GAP_MS);
      live = await session.request(() => this.#groups.get(this.name));
    }
    if (live !== undefined) this.#state = tagOf(live.tags, RUN_TAG) === this.#run ? "made" : "notMade";
    return this.#state === "made";
  }

  /** Deletes the group with all that it holds, if this run made it. */
  async remove(session: ArmSession, onAccepted: () => void): Promise<void> {
    if (this.#state === "unconfirmed") await this.#confirm(session);
    if (this.#state !== "made") return;
    const finish = await session.start(this.#label("DELETE"), async () => {
      for (let look = 1; ; look++) {
        const { wasAbsent, operation } = await this.#groups.delete(this.name);
        if (!wasAbsent) return operation;
        if (look === LOOKS)
          throw new Error(`Azure says that resource group ${this.name} does not exist, but it was just made.`);
        await session.sleep(LOOK_GAP_MS);
      }
    });
    this.#state = "deleting";
    onAccepted();
    try {
      await finish();
      this.#state = "removed";
    } catch (error) {
      if (error instanceof CloudError) this.#state = "made";
      throw error;
    }
  }

  #label(method: OperationLabel["method"]): OperationLabel {
    return { assumption: undefined, method, resource: `resourceGroups/${this.name}` };
  }
}
