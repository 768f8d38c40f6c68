"""What an export may hold."""

from tensorflow.core.protobuf import saved_model_pb2

# All of them are core kernels, which the stock tensorflow_model_server links.
STOCK_OPS = """
Abs AddN AddV2 All Any Assert AssignVariableOp BatchMatMulV2 BiasAdd BroadcastTo Cast ConcatV2 Const Cos Cumsum
DisableCopyOnRead EnsureShape Equal Exp ExpandDims Fill Floor FloorDiv FloorMod GatherNd GatherV2 Greater GreaterEqual
HashTableV2 Identity IdentityN If IsFinite Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr LookupTableFindV2
LookupTableImportV2 LowerBound MatMul Max Maximum MergeV2Checkpoints Minimum Mul Neg NoOp NotEqual OnesLike Pack Pad
PadV2 ParseExampleV2 Placeholder Pow Prod Range ReadVariableOp RealDiv Relu Reshape ResourceGather RestoreV2 Rsqrt
SaveV2 Select SelectV2 Shape ShardedFilename Sin Size Softmax Split Sqrt Square Squeeze StatefulPartitionedCall
StatelessIf StatelessWhile StaticRegexFullMatch StopGradient StridedSlice StringJoin StringLength Sub Sum Tanh
TensorScatterUpdate Tile TopKV2 Transpose Unique Unpack UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum
UpperBound VarHandleOp Where While ZerosLike
"""


def assert_only_stock_ops(version):
    graph = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert not (others := {node.op for node in nodes} - set(STOCK_OPS.split())), others
    assert not any(part.attr["_XlaMustCompile"].b for part in (*nodes, *graph.library.function))
