# A cluster of three on one machine. It reads its two secrets from a file named .env; see docs/install.md.
name: duemq

x-settings: &settings
  DUEMQ_PEERS: n1=n1:25672,n2=n2:25672,n3=n3:25672
  DUEMQ_CLUSTER_ADDR: ":25672"
  DUEMQ_CLUSTER_SECRET: ${DUEMQ_CLUSTER_SECRET:?put at least 16 random characters in .env}
  DUEMQ_DEFAULT_USER: ${DUEMQ_DEFAULT_USER:-admin}
  DUEMQ_DEFAULT_PASS: ${DUEMQ_DEFAULT_PASS:?put the first administrator's password in .env}

x-node: &node
  build: .
  restart: unless-stopped
  stop_grace_period: 1m
  # Without a limit, each node would count on half of the machine.
  mem_limit: 1g
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  n1:
    <<: *node
    hostname: n1
    environment: { <<: *settings, DUEMQ_NODE_ID: n1 }
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["n1:/data"]
  n2:
    <<: *node
    hostname: n2
    environment: { <<: *settings, DUEMQ_NODE_ID: n2 }
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["n2:/data"]
  n3:
    <<: *node
    hostname: n3
    environment: { <<: *settings, DUEMQ_NODE_ID: n3 }
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["n3:/data"]

volumes:
  n1:
  n2:
  n3:
