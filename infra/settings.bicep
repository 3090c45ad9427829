// The function app's settings. None holds a secret.

@export()
type kubeconfigSource = {
  @description('The resource id of a Key Vault that uses Azure RBAC.')
  vaultId: string
  @description('The name of the secret that holds the kubeconfig.')
  name: string
}

// Azure documents no limit on the length of a setting, and users report one of 10,000 characters.
func longestSetting() int => 8000

func cut(text string, size int) array =>
  map(range(0, (length(text) + size - 1) / size), i => take(skip(text, i * size), size))

func partSettings(parts array) object =>
  union(
    { BERTH_CONFIG_PARTS: string(length(parts)) },
    toObject(range(0, length(parts)), i => 'BERTH_CONFIG_${i + 1}', i => parts[i])
  )

func configSettings(text string) object =>
  length(text) <= longestSetting() ? { BERTH_CONFIG: text } : partSettings(cut(base64(text), longestSetting()))

@export()
func appSettings(
  config object,
  kubeconfigs object,
  clientId string,
  storageEndpoints object,
  insightsConnection string,
  logLevel string
) object =>
  union(
    toObject(
      items(kubeconfigs),
      item => item.key,
      item => '@Microsoft.KeyVault(VaultName=${last(split(item.value.vaultId, '/'))};SecretName=${item.value.name})'
    ),
    configSettings(string(config)),
    {
      BERTH_LOG_LEVEL: logLevel
      // The host drops what is below its own level.
      AzureFunctionsJobHost__logging__logLevel__Function: logLevel == 'debug' ? 'Debug' : 'Information'
      AZURE_CLIENT_ID: clientId
      AzureWebJobsStorage__credential: 'managedidentity'
      AzureWebJobsStorage__clientId: clientId
      AzureWebJobsStorage__blobServiceUri: storageEndpoints.blob
      AzureWebJobsStorage__queueServiceUri: storageEndpoints.queue
      AzureWebJobsStorage__tableServiceUri: storageEndpoints.table
      APPLICATIONINSIGHTS_CONNECTION_STRING: insightsConnection
      APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'ClientId=${clientId};Authorization=AAD'
    }
  )
