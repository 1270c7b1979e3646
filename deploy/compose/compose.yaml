# For trying voxskim on one machine: docs/deployment.md has the commands. It keeps one copy of the
# data, and Kafka, the store and the database talk without TLS on a network of their own.
name: voxskim

x-voxskim: &voxskim
  image: voxskim:compose
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  networks: [default, servers]
  volumes: ["secrets:/secrets:ro", /tmp]
  environment:
    HOME: /tmp
    VOXSKIM_SECRETS_DIR: /secrets
    VOXSKIM_LISTEN: 0.0.0.0:8443
    VOXSKIM_PROBES: 127.0.0.1:8080
    VOXSKIM_TLS_CERT: /secrets/tls.crt
    VOXSKIM_TLS_KEY: /secrets/tls.key
    VOXSKIM_TLS_CA: /secrets/ca.crt
    VOXSKIM_SERVER: catalog:8443
    VOXSKIM_CATALOG_ADDRESS: catalog:8443
    VOXSKIM_INGEST_ADDRESS: ingest:8443
    VOXSKIM_FEATURES_ADDRESS: features:8443
    VOXSKIM_TRAINING_ADDRESS: training:8443
    VOXSKIM_SCORING_ADDRESS: scoring:8443
    VOXSKIM_TRANSCRIPTION_ADDRESS: transcription:8443
    VOXSKIM_TRANSCRIPTION_ENABLED: ${TRANSCRIPTION_ENABLED:-false}
    VOXSKIM_ADMINS: admin
    VOXSKIM_KAFKA_BROKERS: kafka:9092
    VOXSKIM_KAFKA_PROTOCOL: PLAINTEXT
    VOXSKIM_S3_ENDPOINT: http://store:8333
    VOXSKIM_S3_ALLOW_PLAINTEXT: "true"
    PGSSLMODE: disable
    VOXSKIM_S3_ACCESS_KEY: voxskim

x-service: &service
  <<: *voxskim
  restart: unless-stopped
  stop_grace_period: 110s
  depends_on:
    init: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
    interval: 5s
    start_period: 2m

x-server: &server
  restart: unless-stopped
  networks: [servers]
  depends_on:
    setup: {condition: service_completed_successfully}

services:
  setup:
    image: voxskim:compose
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    pull_policy: build
    user: root
    network_mode: none
    working_dir: /secrets
    entrypoint: [sh, /setup.sh]
    volumes: ["secrets:/secrets", "./setup.sh:/setup.sh:ro"]

  # The services serve a renewed certificate without a restart.
  renew-certificate:
    image: voxskim:compose
    pull_policy: never
    init: true
    restart: unless-stopped
    user: root
    network_mode: none
    working_dir: /secrets
    entrypoint: [sh, -c, "while sleep 3600; do sh /setup.sh; done"]
    volumes: ["secrets:/secrets", "./setup.sh:/setup.sh:ro"]
    depends_on:
      setup: {condition: service_completed_successfully}

  kafka:
    <<: *server
    image: docker.io/apache/kafka:4.4.0
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data

  store:
    <<: *server
    image: voxskim-store:compose
    build: ../store
    pull_policy: build
    init: true
    volumes: ["store:/data", "secrets:/secrets:ro"]
    command: /data --address=:8333
    environment:
      MINIO_ROOT_USER: voxskim
      MINIO_ROOT_PASSWORD_FILE: /secrets/VOXSKIM_S3_SECRET_KEY

  postgres:
    <<: *server
    image: docker.io/library/postgres:18.6
    # The image keeps its data in a subdirectory named after the major version.
    volumes: ["postgres:/var/lib/postgresql", "secrets:/secrets:ro"]
    environment:
      POSTGRES_PASSWORD_FILE: /secrets/postgres

  init:
    <<: *voxskim
    command: cluster init --wait 180
    depends_on: [kafka, store, postgres]

  catalog:
    <<: *service
    command: serve catalog
    ports: ["127.0.0.1:8443:8443"]
  ingest: {<<: *service, command: serve ingest}
  features: {<<: *service, command: serve features}
  training: {<<: *service, command: serve training, cpus: 2}
  scoring: {<<: *service, command: serve scoring}
  transcription: {<<: *service, command: serve transcription, profiles: [transcription]}

  # Any voxskim command, as the administrator.
  cli:
    <<: *voxskim
    profiles: [cli]
    entrypoint: [sh, -c, 'VOXSKIM_TOKEN=$$(voxskim cluster token admin) exec voxskim "$$@"', sh]

networks:
  servers: {internal: true}

volumes:
  secrets:
  kafka:
  store:
  postgres:
