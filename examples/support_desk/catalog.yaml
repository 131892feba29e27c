capabilities:
  - name: shop.order
    summary: Look up an order's status and carrier
    parameters: &by_order
      type: object
      properties:
        order_id: {type: string, pattern: '^AB\d{6}$', description: The order's number}
      required: [order_id]
    output: {keep: [order_id, status, carrier, days_late]}
    endpoint: {type: http, url: "http://127.0.0.1:9000/orders/{order_id}.json"}
  - name: shop.invoice
    summary: Fetch the invoice of an order
    parameters: *by_order
    endpoint: {type: http, url: "http://127.0.0.1:9000/invoices/{order_id}.json"}
