// The topic that the relays publish to.
param name string
param location string
param tags object
param allowKey bool

resource topic 'Microsoft.EventGrid/topics@2022-06-15' = {
  name: name
  location: location
  tags: tags
  properties: { inputSchema: 'CloudEventSchemaV1_0', disableLocalAuth: !allowKey }
}

output name string = topic.name
output endpoint string = topic.properties.endpoint
