# An address in the subnet. Berth tries it at once, however long the wait had grown.
apiVersion: v1
kind: Service
metadata:
  name: basket
  annotations:
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
    service.beta.kubernetes.io/azure-load-balancer-ipv4: 10.224.10.10
spec:
  type: LoadBalancer
  selector: { app: basket }
  ports:
    - { name: postgres, port: 5432 }
