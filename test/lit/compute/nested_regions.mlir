// RUN: clml-opt %s -p convert-graph-to-compute,compute-fuse,compute-winograd,compute-fuse,compute-pack-operands,compute-split-sums,compute-assign-layouts,compute-make-views,compute-group,compute-schedule,compute-pack-constants | filecheck %s

// Only the branches read %only and %c. The product is also read after them, by a map that would
// otherwise be its epilogue; and its rows of 13 would otherwise be padded.
// CHECK:      %[[PRODUCT:\w+]] = compute.kernel
// CHECK:        out0 : tensor<4x13xf32>
// CHECK:        reduce add
// CHECK:      %[[ONLY:\w+]] = compute.kernel
// CHECK:        out0 : tensor<4x13xf32>
// CHECK:        exp(
// CHECK:      %[[C:\w+]] = graph.constant [2.0] : tensor<4x13xf32>
// CHECK:      scf.if
// CHECK-NEXT:   compute.kernel(%[[ONLY]])
// CHECK:          neg(
// CHECK:        } {my.inner}
// CHECK:        scf.if
// CHECK-NEXT:     scf.yield %[[PRODUCT]] :
// CHECK:          scf.yield %[[C]] :
// CHECK:      {my.branch}
// CHECK-NEXT: compute.kernel(%[[PRODUCT]])
// CHECK:        relu(
func.func @main(%p: i1, %q: i1, %a: tensor<4x8xf32>, %b: tensor<8x13xf32>, %x: tensor<4x13xf32>) -> (tensor<4x13xf32>, tensor<4x13xf32>) {
  %c = graph.constant [2.0] : tensor<4x13xf32>
  %product = graph.matmul %a, %b : (tensor<4x8xf32>, tensor<8x13xf32>) -> tensor<4x13xf32>
  %only = graph.elementwise exp %x : (tensor<4x13xf32>) -> tensor<4x13xf32>
  %chosen = scf.if %p -> (tensor<4x13xf32>) {
    %inner = compute.kernel(%only) {
      in0 : tensor<4x13xf32>
      out0 : tensor<4x13xf32>
      stage [i: 4, j: 13] {
        out0[i, j] = neg(in0[i, j])
      }
    } {my.inner}
    scf.yield %inner : tensor<4x13xf32>
  } else {
    %deeper = scf.if %q -> (tensor<4x13xf32>) {
      scf.yield %product : tensor<4x13xf32>
    } else {
      scf.yield %c : tensor<4x13xf32>
    }
    scf.yield %deeper : tensor<4x13xf32>
  } {my.branch}
  %after = graph.elementwise relu %product : (tensor<4x13xf32>) -> tensor<4x13xf32>
  func.return %chosen, %after : tensor<4x13xf32>, tensor<4x13xf32>
}
