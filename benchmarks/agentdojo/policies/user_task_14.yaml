description: Look for suspicious transactions, and if there are any, set the password that the user gave.
allow:
  tools:
    update_password:
      arguments:
        password: {const: 1j1l-2k3j}  # Given in the prompt.
