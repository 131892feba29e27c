# reach up --catalog examples/catalog.yaml
# The tool is the folder orders, served by: python -m http.server 9000 --bind 127.0.0.1 --directory examples
capabilities:
  - name: orders.get
    summary: Look up an order's status and delivery
    examples: ["where is my parcel"]
    tags: [orders]
    parameters:
      type: object
      properties:
        order_id: {type: string, pattern: '^AB\d{6}$', description: The order's number}
      required: [order_id]
    output: {keep: [order_id, status, delivery]}
    endpoint: {type: http, method: GET, url: "http://127.0.0.1:9000/orders/{order_id}.json"}
