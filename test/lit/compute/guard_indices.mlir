// RUN: clml-opt %s --split-input-file -p convert-graph-to-compute,compute-fuse,compute-guard-indices | filecheck %s

// The n * n differences are never stored, so no runtime would check their count.
// CHECK: graph.guards = [{nonnegative = #graph.sizes<[-n[1, 8, 100000] * n[1, 8, 100000] + 2147483647]>
// CHECK-NEXT: @main
!row = tensor<?xf32, #graph.sizes<[n[1, 8, 100000]]>>
!square = tensor<?x?xf32, #graph.sizes<[n[1, 8, 100000], n[1, 8, 100000]]>>
!flat = tensor<?xf32, #graph.sizes<[n[1, 8, 100000] * n[1, 8, 100000]]>>
func.func @main(%x: !row) -> tensor<1xf32> {
  %0 = graph.broadcast %x : (!row) -> !square
  %1 = graph.reshape %0 : (!square) -> !flat
  %2 = graph.reduce max %1 axes [0] : (!flat) -> tensor<1xf32>
  func.return %2 : tensor<1xf32>
}
