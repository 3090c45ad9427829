# The configuration that main.bicepparam deploys: here, one AKS cluster whose own controller keeps running.
# The roles and system topics follow from the resource groups that it names.
clusters:
  - name: prod
    mode: beside
    kubernetes:
      server: https://prod-00000000.hcp.eastus.azmk8s.io
      certificateAuthorityData: BASE64_OF_THE_CLUSTER_CA
    azure:
      subscriptionId: 00000000-0000-0000-0000-000000000000
      location: eastus
      # A group of your own, for the load balancers and public IPs. It must exist.
      resourceGroup: prod-ingress
      vnetResourceGroup: MC_prod_prod_eastus
      vnetName: aks-vnet-00000000
      subnetName: aks-subnet
      # AKS's own group, which is on the nodes' NICs. Name it even if the subnet is yours and has a group of its own.
      securityGroupResourceGroup: MC_prod_prod_eastus
      securityGroupName: aks-agentpool-00000000-nsg
