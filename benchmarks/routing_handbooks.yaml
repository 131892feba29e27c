# Model-written and model-labelled, before the `documents` tier existed. Do not tune on it: use tests/router/handbooks.yaml.
# A tool is a summary, and maybe the pattern of an id that it needs. `outside` is served by no tool and no passage.
- language: en
  tools:
    - {name: booking.get, summary: Show the details of a flight booking, id: '^[A-Z]{2}\d{4}$'}
    - {name: booking.change, summary: Move a booking to another flight, id: '^[A-Z]{2}\d{4}$', writes: true}
    - {name: booking.refund, summary: Refund a ticket, id: '^[A-Z]{2}\d{4}$', writes: true}
    - {name: bags.add, summary: Add a checked bag to a booking, id: '^[A-Z]{2}\d{4}$', writes: true}
    - {name: bags.trace, summary: Find out where a lost bag is, id: '^\d{10}$'}
    - {name: flights.status, summary: Tell whether a flight is on time or delayed}
    - {name: miles.balance, summary: Show the member's balance of miles}
    - {name: leave.balance, summary: Show how many vacation days an employee has left}
    - {name: leave.request, summary: Request days off, writes: true}
    - {name: password.reset, summary: Reset an employee's password, writes: true}
  collections:
    travel:
      - title: Baggage
        text: One cabin bag of up to 8 kg is included in every fare. A checked bag may weigh 23 kg and costs 35 dollars. Each extra kilo costs 12 dollars. Power banks must travel in the cabin.
        asked: ["how heavy can my checked bag be?", what does an extra bag cost, "can I put a power bank in my suitcase?", "is hand luggage included?"]
      - title: Changes and refunds
        text: A ticket can be refunded in full within 24 hours of purchase. After that only Flex fares are refundable. Changing a flight costs 60 dollars plus the difference in fare.
        asked: ["are tickets refundable?", "how much is the fee to change a flight?", "how long do I have to get a full refund?", what's your refund policy]
      - title: Pets
        text: Cats and small dogs may fly in the cabin in a carrier that fits under the seat. Guide dogs fly free.
        asked: ["can I bring my cat?", do guide dogs need a ticket, I'd like to know the rules for pets]
      - title: Check-in
        text: Online check-in opens 30 hours before departure. The desks close 45 minutes before departure and the gate 15 minutes before.
        asked: ["when does online check-in open?", "how late can I get to the gate?"]
      - title: Delays
        text: If a flight is delayed by more than three hours, passengers receive a meal voucher and 250 dollars in compensation. Overnight delays include a hotel.
        asked: ["do I get compensation if my flight is delayed?", "who pays for the hotel when we're stuck overnight?"]
      - title: Children
        text: Infants under two travel on an adult's lap for a tenth of the fare. Children from five may fly alone with our escort service.
        asked: ["can my seven year old fly alone?", "does a baby need its own seat?"]
      - title: Miles
        text: Miles are valid for 36 months. They can be transferred to a family member once a year.
        asked: ["how long are miles valid?", "can I give my miles to my wife?"]
    people:
      - title: Vacation
        text: Full-time staff have 25 vacation days a year. Up to five unused days carry over until the end of March.
        asked: ["can I carry over unused vacation days?", "how many vacation days do full-time employees get?"]
      - title: Sickness
        text: Tell your manager before nine. A doctor's note is required from the third day of illness.
        asked: ["when do I need a doctor's note?", what should I do if I wake up sick]
      - title: Passwords
        text: A password has at least 14 characters and is changed only if it may have leaked.
        asked: ["how long must a password be?", password requirements]
  for_tools:
    booking.get: [show booking KL4821, "what are the details of my booking?", "which seat do I have on booking QX1190?"]
    booking.change: [move my booking to a later flight, "can you change KL4821 to Friday?"]
    booking.refund: [refund my ticket, I want a refund for KL4821, "could you refund this ticket please?"]
    bags.add: [add a checked bag to QX1190, I need one more checked bag]
    bags.trace: ["where is my bag?", "my bag is lost, tag 0074123456", "has my lost bag been found?"]
    flights.status: ["is my flight delayed?", "is the flight to Denver on time?", "is flight 212 delayed today?"]
    miles.balance: ["how many miles do I have?", what's my miles balance]
    leave.balance: ["how many vacation days do I have left?", show my remaining vacation]
    leave.request: [I want to take Monday off, request three days off next week]
    password.reset: [reset my password, "I forgot my password, can you reset it?"]
  outside:
    - is there wifi on board?
    - do you serve vegan meals?
    - how long do cats live?
    - what is the dress code in the office?
    - how many miles is it to the moon?
    - who won the match last night?
    - can I get a student discount?
    - how do I train a small dog?
    - what's a good hotel in Rome?
    - tell me a joke
    - when is payday?
    - how much does a kilo of rice cost?
- language: zh
  tools:
    - {name: bill.get, summary: 查询本月话费账单}
    - {name: data.left, summary: 查询剩余流量}
    - {name: plan.change, summary: 更换手机套餐, writes: true}
    - {name: roaming.enable, summary: 开通国际漫游, writes: true}
    - {name: repair.status, summary: 查询宽带报修工单的进度, id: '^GD\d{6}$'}
    - {name: repair.create, summary: 提交宽带故障报修, writes: true}
    - {name: invoice.issue, summary: 开具电子发票, writes: true}
    - {name: leave.balance, summary: 查询员工剩余的年假天数}
    - {name: leave.request, summary: 提交请假申请, writes: true}
    - {name: expense.status, summary: 查询报销单的审批状态, id: '^BX\d{6}$'}
  collections:
    service:
      - title: 套餐变更
        text: 套餐每月可以变更一次，次月1日生效。合约期内不能改为更低档的套餐，提前解约需支付剩余月费的三成作为违约金。
        asked: [换套餐什么时候生效？, 一个月能改几次套餐, 提前解约要付违约金吗, 合约期内可以降档吗？]
      - title: 流量
        text: 当月没有用完的流量可以结转到下月，下月底清零。超出套餐的流量按每GB五元收费。
        asked: [流量用不完会清零吗？, 流量超了怎么收费, 没用完的流量能留到下个月吗]
      - title: 国际漫游
        text: 国际漫游免费开通，上网每天25元封顶。港澳台地区接听电话每分钟0.39元。
        asked: [国际漫游一天多少钱？, 开通漫游收费吗, 在香港接电话怎么算钱]
      - title: 宽带
        text: 宽带报修后，师傅会在24小时内上门。搬家移机收费100元，每年第一次免费。
        asked: [报修后多久有人上门？, 宽带移机要钱吗, 我想了解一下搬家移机的规定]
      - title: 欠费停机
        text: 欠费超过三天将暂停服务，缴清后十分钟内恢复。欠费满九十天，号码会被回收。
        asked: [欠费多久会停机, 号码什么情况下会被回收？]
      - title: 发票
        text: 可以开具最近十二个月的电子发票。赠送的话费不能开票。
        asked: [发票最多能开多久以前的？, 赠送的话费可以开发票吗]
      - title: 补卡
        text: 手机卡丢失后，机主须携带身份证到营业厅补办，工本费10元。
        asked: [补卡需要带什么, 手机卡丢了怎么办？]
    people:
      - title: 年假
        text: 入职满一年的员工每年有十天年假。未休完的年假可以延到次年三月底。
        asked: [年假没休完怎么办, 入职多久才有年假？]
      - title: 病假
        text: 病假超过两天须提供医院证明，病假期间发放八成工资。
        asked: [请病假要医院证明吗, 病假工资怎么算]
      - title: 报销
        text: 加班到晚上九点以后，打车费可以报销。报销款在每月15日随工资发放。
        asked: [加班打车能报销吗？, 报销款每月几号发]
  for_tools:
    bill.get: [查一下本月话费账单, 我这个月话费多少？, 这个月的账单是多少]
    data.left: [我还剩多少流量？, 查流量, 流量还有多少]
    plan.change: [我要换套餐, 帮我更换手机套餐, 能给我换个套餐吗]
    roaming.enable: [开通国际漫游, 可以帮我开通漫游吗？]
    repair.status: [GD204817修到哪一步了, 我的报修进度怎么样了？]
    repair.create: [宽带坏了，我要报修, 提交一个宽带报修]
    invoice.issue: [给我开发票, 开一张上个月的电子发票]
    leave.balance: [我还有几天年假？, 查询剩余年假]
    leave.request: [我明天想请假, 提交病假申请]
    expense.status: [BX330912审批了吗, 我的报销单批了没有？, 报销单现在什么状态]
  outside:
    - 你们卖手机壳吗？
    - 5G信号覆盖哪些城市
    - 香港有什么好吃的？
    - 公司食堂几点开门
    - 身份证过期了去哪里换？
    - 讲个笑话
    - 有学生优惠吗
    - 附近哪家医院好？
    - 搬家公司哪家便宜
    - 今天晚上吃什么
    - 年终奖什么时候发
    - 一分钟有多少秒
