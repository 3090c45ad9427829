# A public Service with no tier. With the berth.yaml beside it, that goes to lb1.
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  type: LoadBalancer
  selector: { app: shop }
  ports:
    - { name: http, port: 80 }
    - { name: https, port: 443 }
