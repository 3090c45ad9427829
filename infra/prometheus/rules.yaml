# Example alerting rules for a scrape job named berth. Route them by their owner and severity labels.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: up{job="berth"} == 0 or absent(up{job="berth"})
        for: 5m
        labels: { severity: critical, owner: platform }
        annotations:
          summary: Berth's metrics cannot be scraped. Check the function app, and the key in the scrape job.

      - alert: BerthStorageUnreadable
        expr: berth_storage_readable == 0
        for: 5m
        labels: { severity: critical, owner: platform }
        annotations:
          summary: The records of cluster {{ $labels.cluster }} cannot be read. Run berth doctor.

      # Keep the threshold above three times timing.resyncSeconds.
      - alert: BerthNoHeartbeat
        expr: berth_heartbeat_age_seconds > 600
        for: 5m
        labels: { severity: critical, owner: platform }
        annotations:
          summary: No sweep of cluster {{ $labels.cluster }} has finished lately. Run berth doctor.

      # These two keep the problem's own kind, severity and owner as labels, so each kind is an alert of its own.
      - alert: BerthPlatformProblem
        expr: berth_problems{owner="platform"} > 0
        for: 5m
        annotations:
          summary: "{{ $labels.kind }} in cluster {{ $labels.cluster }}. berth status names each subject and its fix."

      - alert: BerthTenantProblem
        expr: berth_problems{owner="tenant"} > 0
        for: 15m
        annotations:
          summary: "{{ $labels.kind }} in cluster {{ $labels.cluster }}. berth status names each subject and its fix."
