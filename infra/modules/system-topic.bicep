// The topic for one resource group's events.
param name string
param tags object

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = {
  name: name
  location: 'global'
  tags: tags
  properties: { source: resourceGroup().id, topicType: 'Microsoft.Resources.ResourceGroups' }
}
