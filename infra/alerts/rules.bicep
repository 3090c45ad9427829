// The alert rules. A deployment does not delete a rule that is dropped from this list, so released names must stay.

type AlertRule = {
  name: string
  description: string
  severity: int
  @description('Who is notified.')
  owner: 'platform' | 'tenant'
  @description('Columns of the query, at most six. Each combination of their values is an alert of its own.')
  dimensions: string[]
  query: string
}

// A problem's message is no dimension: it can change with each attempt, and each change would be a new alert.
func problemRule(name string, owner 'platform' | 'tenant', severity int, condition string, summary string) AlertRule => {
  name: name
  description: '${summary} The dimensions name its subject and its fix, and berth status gives the details.'
  severity: severity
  owner: owner
  dimensions: ['clusterName', 'problemKind', 'subject', 'fix']
  query: replace(loadTextContent('problem.kql'), 'WHICH_PROBLEMS', 'owner == "${owner}" and ${condition}')
}

@export()
func alertRules(clusterNames string[], pendingMinutes int) AlertRule[] => [
  {
    name: 'no-heartbeat'
    description: 'No sweep of this cluster has finished lately: the app is down or halted, or cannot reach the cluster.'
    severity: 1
    owner: 'platform'
    dimensions: ['clusterName', 'fix']
    query: replace(loadTextContent('no-heartbeat.kql'), 'CLUSTER_NAMES', string(clusterNames))
  }
  problemRule(
    'platform-critical',
    'platform',
    1,
    'severity == "critical"',
    'Traffic is lost, or Berth cannot act on a whole cluster or resource.'
  )
  problemRule(
    'service-pending',
    'platform',
    2,
    'severity == "warning" and isServiceWaiting and ageSeconds > ${pendingMinutes * 60}',
    'A Service has been pending or failing for over ${pendingMinutes} minutes, and its owner cannot fix that.'
  )
  problemRule(
    'platform-warning',
    'platform',
    2,
    'severity == "warning" and not(isServiceWaiting)',
    'Berth has a problem that the platform team should look at.'
  )
  problemRule(
    'tenant-problem',
    'tenant',
    3,
    'ageSeconds > ${pendingMinutes * 60}',
    'A mistake in a Service or ServiceSet has not been corrected for over ${pendingMinutes} minutes.'
  )
  {
    name: 'poison-message'
    description: 'A queue message could not be handled, and was parked.'
    severity: 2
    owner: 'platform'
    dimensions: ['messageId', 'fix']
    query: loadTextContent('poison-message.kql')
  }
]
