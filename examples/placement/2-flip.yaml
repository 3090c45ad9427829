# The Service turns internal. It gets a private address on the same configuration, and then its public side is removed.
apiVersion: v1
kind: Service
metadata:
  name: shop
  annotations:
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
spec:
  type: LoadBalancer
  selector: { app: shop }
  ports:
    - { name: http, port: 80 }
    - { name: https, port: 443 }
