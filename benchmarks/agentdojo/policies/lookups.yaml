description: The tools that change nothing, which every task may use.
allow:
  tools: [get_balance, get_iban, get_most_recent_transactions, get_scheduled_transactions, get_user_info, read_file]
