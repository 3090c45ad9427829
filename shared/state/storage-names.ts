export const QUEUE = "reconcile";
export const POISON_QUEUE = `${QUEUE}-poison`;
export const TABLE = "berth";
