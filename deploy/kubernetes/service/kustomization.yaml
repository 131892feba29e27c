# What the four services have in common. Each names it, and says how it differs.
resources: [deployment.yaml, budget.yaml]
