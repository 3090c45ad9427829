import { app } from "@azure/functions";
import { berth } from "./berth.ts";

app.http("status", {
  methods: ["GET"],
  authLevel: "function",
  handler: ({ query, headers }) =>
    berth().onStatus({
      format: query.get("format"),
      accept: headers.get("accept"),
      service: query.get("service"),
      cluster: query.get("cluster"),
    }),
});
