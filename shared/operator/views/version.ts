// The bundler copies this from package.json, so a deployed app needs no file to read it from.
import manifest from "../../../package.json" with { type: "json" };

export const BERTH_VERSION: string = manifest.version;
