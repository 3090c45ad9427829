// Alerts on the app's log. Each row that a rule's query returns is an alert of its own.
import { alertRules } from '../alerts/rules.bicep'

param name string
param location string
param tags object
param insightsId string
param clusterNames string[]
param window string
param pendingMinutes int
param emails string[]
param actionGroupIds string[]
param tenantActionGroupIds string[]

resource mail 'Microsoft.Insights/actionGroups@2023-01-01' = if (!empty(emails)) {
  name: name
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'berth'
    enabled: true
    emailReceivers: [for (email, i) in emails: { name: 'email-${i}', emailAddress: email, useCommonAlertSchema: true }]
  }
}

var platformGroups = concat(actionGroupIds, empty(emails) ? [] : [mail.id])

resource rules 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in alertRules(clusterNames, pendingMinutes): {
    name: '${name}-${alert.name}'
    location: location
    tags: tags
    properties: {
      description: alert.description
      severity: alert.severity
      enabled: true
      scopes: [insightsId]
      evaluationFrequency: 'PT5M'
      windowSize: window
      autoMitigate: true
      // A new workspace has no tables yet to check the query against.
      skipQueryValidation: true
      criteria: {
        allOf: [
          {
            query: alert.query
            timeAggregation: 'Count'
            operator: 'GreaterThan'
            threshold: 0
            dimensions: map(alert.dimensions, column => { name: column, operator: 'Include', values: ['*'] })
            failingPeriods: { numberOfEvaluationPeriods: 1, minFailingPeriodsToAlert: 1 }
          }
        ]
      }
      actions: { actionGroups: alert.owner == 'tenant' ? tenantActionGroupIds : platformGroups }
    }
  }
]
