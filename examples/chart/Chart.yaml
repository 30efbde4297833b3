# A chart that loses requests in a rollout until preStopSeconds is set.
#
#   helm template shop examples/chart | evenkeel drill --runtime process -f -
apiVersion: v2
name: shop
version: 1.0.0
