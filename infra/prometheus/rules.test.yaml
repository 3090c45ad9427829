# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
tests:
  # A tenant's mistake does not alert the platform team, and does not hide the outage that starts after 20 minutes.
  - interval: 1m
    input_series:
      - series: berth_problems{cluster="prod",kind="ServiceFailing",severity="warning",owner="tenant"}
        values: 1+0x40
      - series: berth_problems{cluster="prod",kind="NoBackends",severity="critical",owner="platform"}
        values: 0+0x19 1+0x9 0+0x10
    alert_rule_test:
      - { eval_time: 19m, alertname: BerthPlatformProblem, exp_alerts: [] }
      - eval_time: 19m
        alertname: BerthTenantProblem
        exp_alerts:
          - exp_labels: { cluster: prod, kind: ServiceFailing, severity: warning, owner: tenant }
            exp_annotations:
              summary: ServiceFailing in cluster prod. berth status names each subject and its fix.
      - eval_time: 27m
        alertname: BerthPlatformProblem
        exp_alerts:
          - exp_labels: { cluster: prod, kind: NoBackends, severity: critical, owner: platform }
            exp_annotations:
              summary: NoBackends in cluster prod. berth status names each subject and its fix.
      - { eval_time: 32m, alertname: BerthPlatformProblem, exp_alerts: [] }
