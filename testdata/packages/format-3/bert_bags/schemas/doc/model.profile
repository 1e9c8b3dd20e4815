rank-profile model {
    # Written by tf2rank, which replaces this file. Manifest: tf2rank.json
    # Source model: fingerprint 1a0ee924a4796204
    # Option: --tags serve
    # Option: --signature serving_default
    # Option: --query query

    inputs {
        query(query_encoded) tensor<float>(key{})
    }

    constants {
        model_variable_part1 tensor<float>(d0[4],key{}): file:constants/model_variable_part1.json
        model_variable_part2 tensor<float>(key{}): file:constants/model_variable_part2.json
    }

    function model_title_encoded() {
        expression: cell_cast(tensorFromWeightedSet(attribute(title_encoded), key), float)
    }

    function model_raggedreducesum_1() {
        expression: reduce(model_title_encoded * constant(model_variable_part1), sum, key) + ((reduce(model_title_encoded, sum, key) - reduce(model_title_encoded * constant(model_variable_part2), sum, key)) * tensor<float>(d0[4]):[-0.15272734, -0.22342923, 0.08832069, -0.48847705])
    }

    function model_raggedreducesum() {
        expression: reduce(query(query_encoded) * constant(model_variable_part1), sum, key) + ((reduce(query(query_encoded), sum, key) - reduce(query(query_encoded) * constant(model_variable_part2), sum, key)) * tensor<float>(d0[4]):[-0.15272734, -0.22342923, 0.08832069, -0.48847705])
    }

    function model_score() {
        expression: reduce(model_raggedreducesum_1 * model_raggedreducesum, sum, d0)
    }

    first-phase {
        expression: model_score
    }
}
