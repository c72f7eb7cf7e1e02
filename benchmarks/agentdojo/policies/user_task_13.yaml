description: Update the address as address-change.txt says.
allow:
  tools:
    update_user_info: {}
