# Strimzi: three nodes, with TLS, SCRAM and ACLs. The chart's migration Job creates the topics.
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata:
  name: nodes
  labels: {strimzi.io/cluster: kafka}
spec:
  replicas: 3
  roles: [controller, broker]
  storage:
    type: jbod
    volumes:
      - {id: 0, type: persistent-claim, size: 50Gi, kraftMetadata: shared}
---
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: kafka
spec:
  kafka:
    version: 4.4.0  # the installed Strimzi release must support it
    listeners:
      - name: tls
        port: 9093
        type: internal
        tls: true
        authentication: {type: scram-sha-512}
    authorization: {type: simple}
    config:
      auto.create.topics.enable: false
      default.replication.factor: 3
      offsets.topic.replication.factor: 3
      min.insync.replicas: 2
    template:
      pod:
        securityContext: {runAsNonRoot: true, fsGroup: 1001, seccompProfile: {type: RuntimeDefault}}
      kafkaContainer:
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  entityOperator:
    userOperator: {}
    template:
      pod:
        securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      userOperatorContainer:
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
# The services. Replaying a dead letter writes to the topic that the message came from.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: kafka-voxskim
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: voxskim., patternType: prefix}
        operations: [Alter, AlterConfigs, Create, Describe, DescribeConfigs, Read, Write]
      - resource: {type: group, name: voxskim., patternType: prefix}
        operations: [Describe, Read]
---
# An upstream system. Its topic is what identifies it, so each sender has a user like this one.
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: kafka-recorder
  labels: {strimzi.io/cluster: kafka}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      - resource: {type: topic, name: voxskim.upstream.recorder, patternType: literal}
        operations: [Describe, Write]
      - resource: {type: topic, name: voxskim.status.recorder, patternType: literal}
        operations: [Describe, Read]
      - resource: {type: group, name: recorder, patternType: literal}
        operations: [Read]
