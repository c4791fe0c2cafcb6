// RUN: %roundtrip

// Expressions are printed in one form, however they are written.
// CHECK-LABEL: @expressions
func.func @expressions() {
  // CHECK-NEXT: values [n[1, 4, 9] * 3 + 2, 7, 0] : () -> tensor<3xi64>
  %0 = graph.size_list values [1 + n[1, 4, 9] + 2 * n[1, 4, 9] + 1, 7, n[1, 4, 9] - n[1, 4, 9]] : () -> tensor<3xi64>
  // CHECK-NEXT: values [floordiv(n[1, 4, 9] + 1, 2), n[1, 4, 9] * 2] : () -> tensor<2xi32>
  %1 = graph.size_list values [floordiv(n[1, 4, 9] + 1, 2), floordiv(n[1, 4, 9] * 4, 2)] : () -> tensor<2xi32>
  // The range decides the second of each pair.
  // CHECK-NEXT: values [min(n[1, 4, 9], 5), n[1, 4, 9], max(n[1, 4, 9], 5), 20] : () -> tensor<2x2xf32>
  %2 = graph.size_list values [min(n[1, 4, 9], 5), min(n[1, 4, 9], 20), max(n[1, 4, 9], 5), max(n[1, 4, 9], 20)] : () -> tensor<2x2xf32>
  // CHECK-NEXT: values [-m[2, 2, 3] * n[1, 4, 9]] : () -> tensor<i64>
  %3 = graph.size_list values [-n[1, 4, 9] * m[2, 2, 3]] : () -> tensor<i64>
  func.return
}

// -----

// CHECK:      graph.guards = [{zero = #graph.sizes<[-floordiv(n[2, 4, 20], 2) * 2 + n[2, 4, 20]]>, by = "node 'pairs' (Reshape)", required}, {nonnegative = #graph.sizes<[n[2, 4, 20] - 3]>}]
// CHECK-SAME: graph.fixed_sizes = ["node 'add' (Add) fixes m at 3"]
// CHECK-NEXT: @main(%x: tensor<?x3xf32, #graph.sizes<[n[2, 4, 20], 3]>>)
// CHECK-NEXT: graph.reshape %x : {{.*}} -> tensor<?xf32, #graph.sizes<[n[2, 4, 20] * 3]>>
builtin.module attributes {
  graph.guards = [
    {zero = #graph.sizes<[n[2, 4, 20] - 2 * floordiv(n[2, 4, 20], 2)]>, by = "node 'pairs' (Reshape)", required},
    {nonnegative = #graph.sizes<[n[2, 4, 20] - 3]>}
  ],
  graph.fixed_sizes = ["node 'add' (Add) fixes m at 3"]
} {
  func.func @main(%x: tensor<?x3xf32, #graph.sizes<[n[2, 4, 20], 3]>>) {
    %y = graph.reshape %x : (tensor<?x3xf32, #graph.sizes<[n[2, 4, 20], 3]>>) -> tensor<?xf32, #graph.sizes<[3 * n[2, 4, 20]]>>
    func.return
  }
}

// -----

// The sizes hold the encoding that the tensor would otherwise have.
// CHECK: @texture(%x: tensor<1x4x?x2xf32, #graph.sizes<[1, 4, h[1, 8, 64], 2], #device.placement<opencl, "global.texture"{{.*}}>>>)
func.func @texture(%x: tensor<1x4x?x2xf32, #graph.sizes<[1, 4, h[1, 8, 64], 2], #device.placement<opencl, "global.texture">>>) {
  func.return
}

// -----

// A kernel declares its symbols once, and has each size in parentheses.
// CHECK:      symbols [n[2, 4, 20]]
// CHECK:      stage [i: (n)] over [r: (floordiv(n, 2))] {
// CHECK-NEXT:   schedule(split i(groups = (n)))
// CHECK-NEXT:   v0 = reduce add [r] (in0[clamp(i + r, 0, (n - 1))])
// CHECK-NEXT:   v1 = cast<f32>(position((n)))
func.func @main(%x: tensor<?xf32, #graph.sizes<[n[2, 4, 20]]>>) {
  %y = compute.kernel(%x) {
    symbols [n[2, 4, 20]]
    in0 : tensor<?xf32, #graph.sizes<[n[2, 4, 20]]>>
    out0 : tensor<?xf32, #graph.sizes<[n[2, 4, 20]]>>
    stage [i: (n)] over [r: (floordiv(n, 2))] {
      schedule(split i(groups = (n)))
      out0[i] = div(reduce add [r] (in0[clamp(i + r, 0, (n - 1))]), cast<f32>(position((n))))
    }
  }
  func.return
}

// -----

opencl.kernel @fill(%sizes: !opencl.buffer<i32, read>, %out: !opencl.buffer<f32, write>) work_group [2] {
}

// CHECK:      %sizes = opencl.sizes : tensor<2xi32>
// CHECK-NEXT: %y = opencl.allocate offset 0 : tensor<?x2xf32, #graph.sizes<[n[1, 4, 9], 2]>>
// CHECK-NEXT: opencl.launch @fill grid [n[1, 4, 9] * 2] reads(%sizes) writes(%y) flops m[2, 2, 3] * n[1, 4, 9]
// CHECK-NEXT: %flat = opencl.view %y : tensor<?xf32, #graph.sizes<[n[1, 4, 9] * 2]>>
func.func @main(%x: tensor<?x?xf32, #graph.sizes<[n[1, 4, 9], m[2, 2, 3]]>>) {
  %sizes = opencl.sizes : tensor<2xi32>
  %y = opencl.allocate offset 0 : tensor<?x2xf32, #graph.sizes<[n[1, 4, 9], 2]>>
  opencl.launch @fill grid [2 * n[1, 4, 9]] reads(%sizes) writes(%y) flops n[1, 4, 9] * m[2, 2, 3]
  %flat = opencl.view %y : tensor<?xf32, #graph.sizes<[n[1, 4, 9] * 2]>>
  func.return
}
