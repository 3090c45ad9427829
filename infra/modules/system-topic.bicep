// One resource group's system topic, unless it has one already.
import { appPlace } from 'azure-delivery.bicep'

param name string
param tags object
@description('The topic that the group has already, or nothing to make one.')
param existingName string
param deadLetter bool
param subscribe bool
param app appPlace

var topicName = empty(existingName) ? name : existingName

resource created 'Microsoft.EventGrid/systemTopics@2022-06-15' = if (empty(existingName)) {
  name: name
  location: 'global'
  tags: tags
  identity: deadLetter ? { type: 'SystemAssigned' } : null
  properties: { source: resourceGroup().id, topicType: 'Microsoft.Resources.ResourceGroups' }
}

// In a module of its own, so that a new topic is not read before it is made.
module delivery 'azure-delivery.bicep' = {
  name: '${name}-delivery'
  params: {
    name: name
    topicName: topicName
    deadLetter: deadLetter
    subscribe: subscribe
    app: app
  }
  dependsOn: [created]
}
