---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  name: placementpolicies.placement-policy.scheduling.x-k8s.io
spec:
  group: placement-policy.scheduling.x-k8s.io
  names:
    kind: PlacementPolicy
    listKind: PlacementPolicyList
    plural: placementpolicies
    singular: placementpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy.action
      name: Action
      type: string
    - jsonPath: .spec.policy.targetSize
      name: Target
      type: string
    - jsonPath: .spec.enforcementMode
      name: Mode
      type: string
    - jsonPath: .spec.weight
      name: Weight
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: PlacementPolicy keeps a share of a namespace's pods on, or off,
          a set of nodes.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which pods are split, over which nodes, and how.
            properties:
              enforcementMode:
                default: BestEffort
                description: Strict makes a pod wait for a node of its group. BestEffort
                  lets it run elsewhere.
                enum:
                - BestEffort
                - Strict
                type: string
              nodeSelector:
                description: The nodes that the target is about.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      description: Requirement is one condition on one label.
                      properties:
                        key:
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: A label selector operator is the set of operators
                            that can be used in a selector requirement.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 100
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be set for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present with these values.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: every key must be a valid label name
                      rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-validations:
                - message: must have a label or an expression, or no node is left
                    for the other pods
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              podSelector:
                description: The pods of this namespace that are counted together.
                  An empty selector takes them all.
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      description: Requirement is one condition on one label.
                      properties:
                        key:
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: A label selector operator is the set of operators
                            that can be used in a selector requirement.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            description: LabelValue is the value of a label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 100
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be set for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    description: Labels that must all be present with these values.
                    maxProperties: 16
                    type: object
                    x-kubernetes-validations:
                    - message: every key must be a valid label name
                      rule: self.all(key, key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
              policy:
                description: How many pods go to, or stay off, those nodes.
                properties:
                  action:
                    default: Must
                    description: Must puts targetSize pods on the selected nodes.
                      MustNot keeps that many off them.
                    enum:
                    - Must
                    - MustNot
                    type: string
                  targetSize:
                    anyOf:
                    - type: integer
                    - type: string
                    description: A number of pods, such as 3, or a percentage, such
                      as 40%, which rounds down.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number of pods, such as 3, or a whole percentage
                        from 0% to 100%
                      rule: 'type(self) == int ? self >= 0 && self <= 999999999 :
                        self.matches(''^ *([0-9]{1,9}|(100|0?[0-9]{1,2}) *%) *$'')'
                required:
                - targetSize
                type: object
              weight:
                description: Of the policies that match a pod, the one with the highest
                  weight places it.
                format: int32
                type: integer
            required:
            - nodeSelector
            - podSelector
            - policy
            type: object
          status:
            description: Status is empty. It exists so that files exported from a
              cluster apply again.
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
