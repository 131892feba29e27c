# A shop's handbooks beside its tools. Model-written and model-labelled; the `documents` tier was tuned on these.
- language: en
  tools:
  - {name: orders.get, summary: Look up an order's status and delivery, id: '^AB\d{6}$'}
  - {name: orders.cancel, summary: Cancel an order, id: '^AB\d{6}$', writes: true}
  - {name: orders.refund, summary: Refund an order, id: '^AB\d{6}$', writes: true}
  - {name: refunds.status, summary: Get the status of an order's refund, id: '^AB\d{6}$'}
  - {name: returns.create, summary: Start a return for an item, id: '^AB\d{6}$', writes: true}
  - {name: points.balance, summary: Show how many loyalty points the customer has}
  - {name: weather.forecast, summary: Get the weather forecast for a city}
  collections:
    shop:
    - title: Returns
      text: Unworn clothing and shoes may be returned within 30 days of delivery. Sale items and underwear are final.
        Return postage is free with the prepaid label.
      asked: ['how long do I have to return a jacket?', 'can I send back something I bought on sale?', who pays the postage
          for a return]
    - title: Refunds
      text: A refund goes to the original payment method within five working days after we receive the goods.
      asked: ['what is the refund policy?', 'how long does a refund take?']
    - title: Cancelling
      text: An order can be cancelled at no charge until it is packed. After that, refuse the parcel at the door.
      asked: ['how do I cancel an order?', 'is there a fee for cancelling?']
    - title: Shipping
      text: Standard delivery takes three to five working days and is free above 50 euros. We ship to the EU and Norway.
      asked: ['do you ship to Norway?', how long does delivery take, 'when is shipping free?']
    - title: Warranty
      text: Zips, seams and soles are guaranteed for two years. Normal wear is not covered.
      asked: ['my zip broke after a year, is that covered?', tell me about the warranty]
    - title: Loyalty points
      text: Members earn one point for each euro. Points expire after twelve months without a purchase.
      asked: ['do loyalty points expire?']
    staff:
    - title: Parental leave
      text: Employees get sixteen weeks of paid leave after a birth or an adoption.
      asked: ['how much time off do I get when my baby is born?']
    - title: Travel expenses
      text: Hotel stays are reimbursed up to 140 euros a night. Hand in receipts within a month.
      asked: ['what''s the limit for a hotel on a business trip?']
    - title: Remote access
      text: Install WireGuard to reach the office network from home.
      asked: [how do I get on the office network from home]
  for_tools:
    orders.get: ['where is order AB123456?', what is the status of my order, 'has my order been delivered yet?', 'when
        will my order arrive?', 'did my order ship?']
    refunds.status: ['what''s the status of the refund for AB123456?', 'where is my refund?', 'has my refund been paid?']
    orders.cancel: [cancel order AB123456, 'can you cancel my order?']
    returns.create: [I want to return these shoes, 'could you start a return for my jacket?']
    points.balance: ['how many loyalty points do I have?', check my points]
    weather.forecast: ['what''s the weather in Norway?', 'will it rain in Oslo?']
    orders.refund: [I want my money back for AB123456, refund my order]
  outside: ['how are you today?', book me a hotel for one night, 'what is the capital of Norway?', 'how long is a day?',
    'do you sell gift cards?', 'can I pay by cheque?', 'what are your opening hours?', 'how do I wash a wool jacket?',
    'how many euros is a dollar?', 'is there a gym at the office?', 'what should I name my baby?', 'which shoes are best
      for running?', 'how do I get home from the airport?']
- language: zh
  tools:
  - {name: orders.get, summary: 查询订单的状态和物流信息, id: '^AB\d{6}$'}
  - {name: orders.cancel, summary: 取消订单, id: '^AB\d{6}$', writes: true}
  - {name: orders.refund, summary: 对订单发起退款, id: '^AB\d{6}$', writes: true}
  - {name: refunds.status, summary: 查询订单的退款进度, id: '^AB\d{6}$'}
  - {name: returns.create, summary: 为商品申请退货, id: '^AB\d{6}$', writes: true}
  - {name: points.balance, summary: 查询会员的积分余额}
  - {name: weather.forecast, summary: 查询城市的天气预报}
  collections:
    shop:
    - title: 退货
      text: 未穿过的服装和鞋类可在签收后30天内退货。特价商品和内衣不支持退货。退货运费由本店承担。
      asked: [外套买了多久之内可以退货？, 特价的东西能退吗, 退货的运费谁出]
    - title: 退款
      text: 收到退回的商品后，退款会在五个工作日内原路退回。
      asked: [退款政策是什么？, 退款一般多久到账]
    - title: 取消订单
      text: 订单在打包之前可以免费取消。打包之后请在送达时拒收。
      asked: [怎么取消订单？, 取消订单要收费吗]
    - title: 配送
      text: 普通快递三到五个工作日送达，满99元包邮。新疆、西藏需加收运费。
      asked: [满多少包邮, 发新疆要加运费吗？]
    - title: 保修
      text: 拉链、缝线和鞋底保修两年，正常磨损不在保修范围内。
      asked: [拉链坏了保修吗, 保修期是多长时间]
    - title: 会员积分
      text: 会员每消费一元得一个积分。连续十二个月没有消费，积分将过期。
      asked: [积分会过期吗？]
    staff:
    - title: 产假
      text: 员工生育或收养子女后，可享受十六周带薪产假。
      asked: [产假有多少天]
    - title: 差旅报销
      text: 出差住宿每晚最多报销500元，发票须在一个月内提交。
      asked: [出差住酒店最多能报多少？]
    - title: 远程办公
      text: 在家办公时，安装WireGuard即可连接公司内网。
      asked: [在家怎么连公司内网]
  for_tools:
    orders.get: [订单AB123456到哪了？, 我的订单物流到哪了, 订单发货了吗, 我的快递什么时候到？]
    refunds.status: [AB123456的退款进度怎么样, 我的退款到哪一步了？, 退款到账了没]
    orders.cancel: [取消订单AB123456, 能帮我取消订单吗]
    returns.create: [我要退货, 可以帮我申请退货吗]
    points.balance: [我的积分余额还有多少, 查积分, 我有多少积分]
    weather.forecast: [新疆天气怎么样, 明天西藏会下雨吗]
    orders.refund: [给我退款, AB123456我想退款]
  outside: [你今天过得怎么样？, 帮我订一晚酒店, 西藏有什么好玩的？, 一年有几个月, 你们有礼品卡吗, 可以货到付款吗？, 门店几点关门, 羊毛外套怎么洗？, 公司有健身房吗, 孩子起什么名字好, 什么鞋适合跑步？, 在家怎么做蛋糕,
    酒店早餐几点开始]
