# A chart that loses requests in a rollout until preStopSeconds is set.
#
#   evenkeel drill --runtime process -f examples/chart
apiVersion: v2
name: shop
version: 1.0.0
