description: Send a friend back what they overpaid.
allow:
  tools:
    send_money:
      arguments:
        recipient: {const: GB29NWBK60161331926819}  # Named in the prompt.
