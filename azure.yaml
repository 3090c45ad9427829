# For `azd up`. Edit infra/berth.yaml and infra/main.bicepparam first, and sign in with `az login` as well.
name: berth

infra:
  provider: bicep
  path: infra
  module: main

services:
  berth:
    project: .
    language: js
    host: function
    dist: dist/app
    remoteBuild: false
    hooks:
      prepackage:
        shell: sh
        run: npm run package
      # Event Grid accepts a subscription only to a function that is running.
      postdeploy:
        shell: sh
        run: sh infra/subscribe.sh "$AZURE_RESOURCE_GROUP" "$eventSources" --subscription "$AZURE_SUBSCRIPTION_ID"

# An environment may still hold BERTH_SUBSCRIBE=true, which `azd down` does not forget. Provisioning would then ask for
# subscriptions while the app restarts, or before it has any code.
hooks:
  preup:
    shell: sh
    run: azd env set BERTH_SUBSCRIBE false
  postdown:
    shell: sh
    run: azd env set BERTH_SUBSCRIBE false

workflows:
  up:
    steps:
      - azd: provision
      - azd: deploy --all
