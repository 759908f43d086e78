import { protect, RemitError } from "remit-client";

const myAgent = {
  name: "finance-agent",
  tools: {
    refund_customer: ({ amount }: { amount: number }) => `refunded ${amount}`,
    refund_bulk: ({ orders }: { orders: string[] }) => `refunded ${orders.length} orders`,
  },
};

const agent = protect(myAgent, {
  url: process.argv[2],
  declaredTools: ["refund_customer", "refund_bulk"],
  eagerHandshake: true, // warns that refund_bulk is not authorized
});

for (const amount of [40, 9000]) {
  try {
    console.log(await agent.tools.refund_customer({ amount }));
  } catch (error) {
    if (!(error instanceof RemitError)) throw error;
    console.log(`${error.code}: ${error.reason}`);
  }
}
