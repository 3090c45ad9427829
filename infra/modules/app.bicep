// The function app, on the Flex Consumption plan.
import { appSettings } from '../settings.bicep'

param name string
param location string
param tags object
param identityName string
param storageName string
param packageUrl string
param insightsName string
param config object
param kubeconfigs object
param logLevel string
param subnetId string
param alwaysReady bool
param instanceMemoryMB int
param maximumInstanceCount int

// Flex Consumption scales the Event Grid functions with the HTTP ones. A change passes through both of these groups.
var warmGroups = [{ name: 'http', instanceCount: 1 }, { name: 'function:reconcile', instanceCount: 1 }]

resource identity 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' existing = {
  name: identityName
}

resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' existing = {
  name: storageName
}

resource insights 'Microsoft.Insights/components@2020-02-02' existing = {
  name: insightsName
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  tags: tags
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource site 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  // azd finds the app by this tag.
  tags: union(tags, { 'azd-service-name': 'berth' })
  kind: 'functionapp,linux'
  identity: { type: 'UserAssigned', userAssignedIdentities: { '${identity.id}': {} } }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    keyVaultReferenceIdentity: identity.id
    virtualNetworkSubnetId: empty(subnetId) ? null : subnetId
    siteConfig: { minTlsVersion: '1.2' }
    functionAppConfig: {
      runtime: { name: 'node', version: '22' }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: packageUrl
          authentication: { type: 'UserAssignedIdentity', userAssignedIdentityResourceId: identity.id }
        }
      }
      scaleAndConcurrency: {
        instanceMemoryMB: instanceMemoryMB
        maximumInstanceCount: maximumInstanceCount
        alwaysReady: alwaysReady ? warmGroups : []
      }
    }
  }

  resource settings 'config' = {
    name: 'appsettings'
    properties: appSettings(
      config,
      kubeconfigs,
      identity.properties.clientId,
      storage.properties.primaryEndpoints,
      insights.properties.ConnectionString,
      logLevel
    )
  }
}

output name string = site.name
output hostName string = site.properties.defaultHostName
