# The real proxies, as pods beside the workload. Each takes requests on port 8000, and its endpoints on port 8001.
# $DEBIAN is the directory that holds the usr/ of nginx's packages.
apiVersion: v1
kind: ConfigMap
metadata:
  name: proxies
data:
  # As in ingress-nginx, Lua picks the pod, so that endpoints change with no reload and the pool stays.
  nginx.conf: |
    load_module /debian/usr/lib/nginx/modules/ndk_http_module.so;
    load_module /debian/usr/lib/nginx/modules/ngx_http_lua_module.so;
    daemon off;
    master_process off;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp;
      uwsgi_temp_path /tmp; scgi_temp_path /tmp;
      lua_package_path "/debian/usr/share/lua/5.1/?.lua;;";
      init_by_lua_block { pods = {addresses = {}, turn = 0} }
      upstream pods {
        server 0.0.0.1; # never used, but nginx wants one
        balancer_by_lua_block {
          local balancer = require("ngx.balancer")
          local addresses = #pods.addresses > 0 and pods.addresses or ngx.ctx.addresses
          pods.turn = pods.turn + 1
          local host, port = addresses[pods.turn % #addresses + 1]:match("(.+):(%d+)")
          balancer.set_more_tries(1)
          assert(balancer.set_current_peer(host, tonumber(port)))
        }
        keepalive 320;
        keepalive_timeout 60s;
        keepalive_requests 10000;
      }
      server {
        listen 8000;
        location / {
          rewrite_by_lua_block {
            ngx.ctx.addresses = pods.addresses
            if #pods.addresses == 0 then ngx.exit(ngx.HTTP_SERVICE_UNAVAILABLE) end
          }
          proxy_pass http://pods;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Connection "";
          proxy_buffering off;
          proxy_connect_timeout 5s;
          proxy_read_timeout 60s;
          proxy_next_upstream error timeout;
          proxy_next_upstream_tries 3;
        }
      }
      server {
        listen 8001;
        location / {
          content_by_lua_block {
            ngx.req.read_body()
            local addresses = {}
            for address in (ngx.req.get_body_data() or ""):gmatch("%S+") do
              table.insert(addresses, address)
            end
            pods.addresses = addresses
          }
        }
      }
    }
  # Retries, reuse and the checks' timing are haproxy's defaults.
  haproxy.cfg: |
    global
      nbthread 1
      maxconn 1000
      stats socket :8001 level admin
    defaults
      mode http
      option http-keep-alive
      timeout connect 5s
      timeout queue 5s
      timeout client 50s
      timeout server 50s
    frontend clients
      bind :8000
      default_backend pods
    backend pods
      balance roundrobin
      server-template slot 32 127.0.0.1:1 check disabled
  # The test supplies the lag, so traefik's own is turned off.
  traefik.yaml: |
    global: {checkNewVersion: false, sendAnonymousUsage: false}
    api: {insecure: true, dashboard: false}
    entryPoints:
      web: {address: ":8000"}
      traefik: {address: ":8001"}
    providers:
      providersThrottleDuration: 1ms
      rest: {insecure: true}
---
apiVersion: v1
kind: Pod
metadata:
  name: ingress-nginx
spec:
  containers:
    - name: proxy
      image: nginx
      command: [nginx, -e, stderr, -c, /config/nginx.conf]
      volumeMounts:
        - {name: config, mountPath: /config}
        - {name: debian, mountPath: /debian, readOnly: true}
  volumes:
    - {name: config, configMap: {name: proxies}}
    - {name: debian, hostPath: {path: "$DEBIAN"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: haproxy
spec:
  containers:
    - name: proxy
      image: haproxy
      command: [haproxy, -db, -f, /config/haproxy.cfg]
      volumeMounts:
        - {name: config, mountPath: /config}
  volumes:
    - {name: config, configMap: {name: proxies}}
---
apiVersion: v1
kind: Pod
metadata:
  name: traefik
spec:
  containers:
    - name: proxy
      image: traefik
      command: [traefik, --configFile=/config/traefik.yaml]
      volumeMounts:
        - {name: config, mountPath: /config}
  volumes:
    - {name: config, configMap: {name: proxies}}
