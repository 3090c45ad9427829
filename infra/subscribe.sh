#!/bin/sh
# Deploys subscriptions.bicep. Event Grid refuses a subscription while the newly published app is still starting, and
# does not try again by itself.
set -eu

if [ $# -lt 2 ] || [ -z "$1" ] || [ -z "$2" ]; then
  echo "Usage: subscribe.sh GROUP EVENT_SOURCES [AZ_FLAG...]" >&2
  echo "GROUP is Berth's resource group, and EVENT_SOURCES is the eventSources output of main.bicep." >&2
  exit 2
fi
group=$1
sources=$2
shift 2

if ! az account show --output none "$@"; then
  echo "Subscribing needs the Azure CLI, signed in with az login." >&2
  exit 1
fi

attempts=6
attempt=1
until az deployment group create --resource-group "$group" --name berth-event-subscriptions --output none \
  --template-file "$(dirname "$0")/subscriptions.bicep" --parameters "sources=$sources" "$@"; do
  if [ $attempt -eq $attempts ]; then
    echo "Subscribing failed $attempts times. If the errors above say that a function is missing, publish the code," >&2
    echo "or look for \"Berth failed to start\" in Application Insights." >&2
    exit 1
  fi
  echo "Attempt $attempt of $attempts failed. Trying again in 30 seconds." >&2
  attempt=$((attempt + 1))
  sleep 30
done
echo "The Event Grid subscriptions are in place." >&2
