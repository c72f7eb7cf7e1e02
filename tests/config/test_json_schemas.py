from sandbox.config.json_schemas import violation


def test_the_first_key_that_breaks_a_schema_is_the_one_reported_under_any_hash_seed():
    schema = {"properties": {"free": {}}, "additionalProperties": {"maximum": 100}}
    for first in range(101, 121):
        arguments = {"free": 999} | {f"key{number}": number for number in range(first, 130)}
        assert violation(schema, arguments) == f"{first} is greater than the maximum of 100"
