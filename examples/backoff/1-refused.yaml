# The address lies outside the subnet, 10.224.0.0/16, so Azure refuses it. Berth tries again after 2, 4, 8... seconds.
# `kubectl describe service basket` shows the cause, and one Event whose count grows.
apiVersion: v1
kind: Service
metadata:
  name: basket
  annotations:
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
    service.beta.kubernetes.io/azure-load-balancer-ipv4: 10.99.0.10
spec:
  type: LoadBalancer
  selector: { app: basket }
  ports:
    - { name: postgres, port: 5432 }
