apiVersion: web.example/v1
kind: Website
metadata:
  name: shop
spec:
  image: nginx:1.29
  settings: shop-settings
  replicas: 2
