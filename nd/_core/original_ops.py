"""The names of the ops that every version of nd has. This list never grows.

An installed package may have claimed any other name before nd did, so looking one up first loads those packages.
Finding them takes longer than the rest of a lookup, and these names are spared that.
"""

_NAMES = """
Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Cast CastLike Ceil Celu Clip
Concat ConstantOfShape Conv ConvTranspose Cos Cosh CumSum Div Dropout dynamic_bidirectional_rnn dynamic_rnn Einsum
Elementwise Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool
GlobalMaxPool Greater GreaterOrEqual GroupNormalization gru gru_bp gruCell gruCell_bp gruLayer HardSigmoid HardSwish
Identity InstanceNormalization IsInf IsNaN LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization
lstm lstmBlock lstmBlockCell lstmCell lstmLayer lstmLayer_bp lstmLayerCell lstmLayerCellBp LSTMUnit LstmUnitFunctor
LstmUnitGradFunctor LSTMUnitGradient MatMul Max MaxPool Mean Min Mish Mod Mul Neg NonZero Not OneHot Or Pad Pow PRelu
quantizedLstmLayer Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSum ReduceSumSquare Relu Reshape ReverseSequence RMSNormalization rnnLayer Round ScatterElements
ScatterND Selu Shape Sigmoid Sign Sin Sinh Size Slice Softmax Softplus Softsign Split Sqrt Squeeze sru sru_bi sru_bp
sruCell static_bidirectional_rnn static_rnn Sub Sum Swish Tan Tanh ThresholdedRelu Tile TopK Transpose Trilu Unsqueeze
Where Xor
"""

ORIGINAL_OPS = frozenset(_NAMES.split())
