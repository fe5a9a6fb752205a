"""The explorer's own words: its terms, its hints, and advice that names keys in place of flags."""

import re

TERMS = {
    "decade": "A factor of ten. To lose 3 decades is to shrink a thousand times, to 1e-03.",
    "signal": "The values that pass through the layers, from the input to the output.",
    "std": "The standard deviation: the typical distance of values from their mean.",
    "variance": "The square of the std. Independent terms of a sum add their variances.",
    "unit": "One neuron: it adds up its weighted inputs, and applies the activation.",
    "activation": "The function that a unit applies, such as ReLU; also the value that it gives.",
    "scheme": "An initializer: a rule for drawing the weights that training starts from.",
    "fan-in": "How many inputs a unit adds up. The fan-out is how many units read an input.",
    "share": "What an activation passes on of the variance, or of the gradient's.",
    "gain": "A factor on all of a scheme's weights.",
    "gradient": "How the loss changes with a value. It runs from the last layer to the first.",
    "saturated": "Near the limit of a bounded activation, where the slope is all but zero.",
    "dead": "A unit that gives zero for every example, and so gets no gradient.",
    "norm": "A step that rescales a layer's values to a std of 1.",
    "residual": "A layer that adds its result to its input, which skips past it.",
    "verdict": "What one pass forward and back says of a start, before any training.",
    "loss": "A number for how wrong the outputs are. Training lowers it.",
    "diverged": "The loss has grown past the largest number, so training has stopped.",
    "accuracy": "The share of fresh examples that get the right class.",
    "SGD": "Training by steps against the gradient. Adam scales each step to one size.",
    "update ratio": "A step's size over that of the weights. Far below 0.001, they hardly move.",
    "trunk": "The like layers on a model's most direct way from the input to the output.",
}

FIGURES = {
    "activation_std": "How widely each layer's outputs vary. It should stay level.",
    "gradient_std": "The size of the gradient at each layer's output. It should stay level.",
    "weight_gradient_std": "The size of the gradient that each layer's weights learn from.",
    "preactivation_std": "How widely the activation's inputs vary.",
    "activation_rms": "The size of the outputs, with their mean.",
    "activation_mean": "How far the outputs lie from zero on average.",
    "gradient_rms": "The size of the gradient, with its mean.",
    "weight_std": "The size of the weights as they were drawn.",
    "input_variation": "The part of the outputs that depends on the input. Near 0, none does.",
    "dead_fraction": "The share of units that give zero for every example.",
    "saturated_fraction": "The share of outputs that are stuck at the activation's limits.",
    "attention_entropy": "How evenly attention is spread. Near 0, each token looks at one other.",
    "token_cosine": "How alike the tokens of a sequence are. At 1 they are the same.",
    "update_ratio": TERMS["update ratio"],
}

FORM = {
    "Stack": {
        "depth": "How many layers follow each other. Whatever one does is repeated that often.",
        "activation": "The function after each layer. Enter lists them, and e types arguments.",
        "width": "How many units each layer has.",
        "kernel": "The shape of a layer's weights: 784x256 is dense, and 3x3x16x16 a convolution.",
        "layout": "Keras ends a shape with inputs and outputs. PyTorch begins with the outputs.",
        "sizes": "For layers of different widths, list them from the input on: 784,512,128,10.",
        "spatial": "The size of the image that a convolution slides over.",
    },
    "Each layer": {
        "norm": "Rescales the values to a std of 1: over the batch, or within each example.",
        "norm_position": "Whether the norm comes before the activation or after it.",
        "residual": "Adds each layer's result to its input: as it is, scaled down, or times zero.",
        "dropout": "The share of values that are set to zero at random.",
        "arch": "A plain stack of layers, or the blocks of a transformer.",
        "heads": "How many parts a transformer's attention is split into.",
        "tokens": "The length of a transformer's sequences.",
        "dtype": "The float format. A narrow one overflows, or rounds to zero, far sooner.",
    },
    "Data and seeds": {
        "batch": "How many examples go through at once.",
        "loss": "What starts the gradient: the squared error, or noise that ignores the output.",
        "trials": "How many seeds to run. More than one gives their median and a band.",
        "seed": "Another number draws other weights.",
        "data_seed": "Another number draws other inputs.",
        "input": "A .npy, .npz or CSV file of your own, in place of random inputs.",
        "input_scale": "A factor on the inputs, which otherwise have a std of 1.",
    },
}
"""The fields of the network's form by group, each with its hint."""

_KEYS = {
    r"`initx tune --train`": "t in the race (R)",
    r"`initx tune`": "the key t",
    r"add --train to choose": "press R and then t to choose",
    r"with --trials": "with the key b",
    r"--init (\S*[^\s.,;)])": r"\1 (a adds a scheme)",
    r"Try more --steps or another --lr": "initx train can try more steps or other rates",
    r"Try a smaller --lr": "initx train can try a smaller rate",
    r"Give it more --steps, make": "Make",
    r"--(norm|residual|loss|arch|layout) (\w+)": r"\1 = \2 (key n)",
    r"--(spatial|width|sizes)\b": r"\1 (key n)",
}


def in_keys(advice: str) -> str:
    """The engine words its advice for the command line."""
    for flag, key in _KEYS.items():
        advice = re.sub(rf"(?<![^ (]){flag}" if flag[0] == "-" else flag, key, advice)
    return advice
